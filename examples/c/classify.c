/* Classify one wine with the plugin: classify LIBRARY models/wine_forest.onnx */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <onnxruntime_c_api.h>

enum { API_VERSION = 25, FEATURES = 13, CLASSES = 3 };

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

static void classify(OrtSession* session, float row[FEATURES]) {
  const int64_t shape[] = {1, FEATURES};
  const char* input_names[] = {"X"};
  const char* output_names[] = {"label", "probabilities"};
  OrtMemoryInfo* memory;
  OrtValue* input;
  OrtValue* outputs[] = {NULL, NULL};
  check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(ort->CreateTensorWithDataAsOrtValue(memory, row, FEATURES * sizeof(float), shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  const OrtValue* inputs[] = {input};
  check(ort->Run(session, NULL, input_names, inputs, 1, output_names, 2, outputs));

  void* label;
  void* probabilities;
  check(ort->GetTensorMutableData(outputs[0], &label));
  check(ort->GetTensorMutableData(outputs[1], &probabilities));
  printf("label %" PRId64 ", probabilities", *(const int64_t*)label);
  for (int i = 0; i < CLASSES; ++i) printf(" %.4f", ((const float*)probabilities)[i]);
  printf("\n");

  ort->ReleaseValue(outputs[1]);
  ort->ReleaseValue(outputs[0]);
  ort->ReleaseValue(input);
  ort->ReleaseMemoryInfo(memory);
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
  float row[FEATURES] = {12.33f, 1.1f,  2.28f, 16.0f, 101.0f, 2.05f, 1.09f,
                         0.63f,  0.41f, 3.27f, 1.25f, 1.67f,  680.0f};
  classify(session, row);

  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  return EXIT_SUCCESS;
}
