/* Classify one wine with the plugin: classify LIBRARY models/wine_columns.onnx */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <onnxruntime_c_api.h>

enum { API_VERSION = 25, COLUMNS = 3, CLASSES = 3 };

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "error: %s\n", ort->GetErrorMessage(status));
  ort->ReleaseStatus(status);
  exit(EXIT_FAILURE);
}

static OrtSession* open_session(const OrtEnv* env, const char* library, const char* model) {
  OrtSessionOptions* options;
  OrtSession* session;
  check(ort->CreateSessionOptions(&options));
  /* The one call that the plugin adds to a host. */
  check(ort->RegisterCustomOpsLibrary_V2(options, library));
  check(ort->CreateSession(env, model, options, &session));
  ort->ReleaseSessionOptions(options);
  return session;
}

/* The model has an input for each column, with an entry for each row. Here there is one row. */
static OrtValue* new_column(ONNXTensorElementDataType type) {
  const int64_t shape[] = {1};
  OrtAllocator* allocator;
  OrtValue* column;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->CreateTensorAsOrtValue(allocator, shape, 1, type, &column));
  return column;
}

static OrtValue* number_column(double number) {
  OrtValue* column = new_column(ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE);
  void* cells;
  check(ort->GetTensorMutableData(column, &cells));
  *(double*)cells = number;
  return column;
}

static OrtValue* text_column(const char* text) {
  OrtValue* column = new_column(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  check(ort->FillStringTensor(column, &text, 1));
  return column;
}

static void classify(OrtSession* session, double alcohol, double flavanoids, const char* shade) {
  const char* input_names[] = {"alcohol", "flavanoids", "shade"};
  const char* output_names[] = {"label", "probabilities"};
  OrtValue* inputs[] = {number_column(alcohol), number_column(flavanoids), text_column(shade)};
  OrtValue* outputs[] = {NULL, NULL};
  check(ort->Run(session, NULL, input_names, (const OrtValue* const*)inputs, COLUMNS, output_names,
                 2, outputs));

  void* label;
  void* probabilities;
  check(ort->GetTensorMutableData(outputs[0], &label));
  check(ort->GetTensorMutableData(outputs[1], &probabilities));
  printf("label %" PRId64 ", probabilities", *(const int64_t*)label);
  for (int i = 0; i < CLASSES; ++i) printf(" %.4f", ((const double*)probabilities)[i]);
  printf("\n");

  ort->ReleaseValue(outputs[1]);
  ort->ReleaseValue(outputs[0]);
  for (int i = 0; i < COLUMNS; ++i) ort->ReleaseValue(inputs[i]);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s LIBRARY MODEL\n", argv[0]);
    return EXIT_FAILURE;
  }
  ort = OrtGetApiBase()->GetApi(API_VERSION);
  if (ort == NULL) {
    fprintf(stderr, "error: this needs ONNX Runtime 1.%d or newer\n", API_VERSION);
    return EXIT_FAILURE;
  }
  OrtEnv* env;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "classify", &env));
  OrtSession* session = open_session(env, argv[1], argv[2]);

  /* Row 60 of models/wine.csv, counting from 0. */
  classify(session, 12.33, 1.09, "pale");

  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  return EXIT_SUCCESS;
}
