package main

/*
#cgo LDFLAGS: -lonnxruntime
#include <stdlib.h>
#include <onnxruntime_c_api.h>

// The C API is a table of function pointers, which cgo cannot call, hence these wrappers.
static const OrtApi* ort(void) { return OrtGetApiBase()->GetApi(25); }
static const char* error_message(OrtStatus* status) { return ort()->GetErrorMessage(status); }
static void release_status(OrtStatus* status) { ort()->ReleaseStatus(status); }

typedef struct { OrtEnv* env; OrtMemoryInfo* memory; OrtSession* session; } Model;
typedef struct { OrtValue* values[2]; void* label; void* probabilities; size_t classes; } Answer;

static OrtStatus* open_model(const char* library, const char* path, Model* model) {
	OrtSessionOptions* options = NULL;
	OrtStatus* status = ort()->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "classify", &model->env);
	if (!status) status = ort()->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &model->memory);
	if (!status) status = ort()->CreateSessionOptions(&options);
	// The one call that the plugin adds to a host.
	if (!status) status = ort()->RegisterCustomOpsLibrary_V2(options, library);
	if (!status) status = ort()->CreateSession(model->env, path, options, &model->session);
	ort()->ReleaseSessionOptions(options);
	return status;
}

static void close_model(Model model) {
	ort()->ReleaseSession(model.session);
	ort()->ReleaseMemoryInfo(model.memory);
	ort()->ReleaseEnv(model.env);
}

static OrtStatus* run_model(Model model, double* row, int64_t columns, Answer* answer) {
	const int64_t shape[] = {1, columns};
	const char* input_names[] = {"X"};
	const char* output_names[] = {"label", "probabilities"};
	OrtValue* input = NULL;
	OrtTensorTypeAndShapeInfo* info = NULL;
	OrtStatus* status = ort()->CreateTensorWithDataAsOrtValue(model.memory, row,
		columns * sizeof(double), shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, &input);
	const OrtValue* inputs[] = {input};
	if (!status) status = ort()->Run(model.session, NULL, input_names, inputs, 1, output_names, 2, answer->values);
	if (!status) status = ort()->GetTensorMutableData(answer->values[0], &answer->label);
	if (!status) status = ort()->GetTensorMutableData(answer->values[1], &answer->probabilities);
	if (!status) status = ort()->GetTensorTypeAndShape(answer->values[1], &info);
	if (!status) status = ort()->GetTensorShapeElementCount(info, &answer->classes);
	ort()->ReleaseTensorTypeAndShapeInfo(info);
	ort()->ReleaseValue(input);
	return status;
}

static void release_answer(Answer* answer) {
	ort()->ReleaseValue(answer->values[0]);
	ort()->ReleaseValue(answer->values[1]);
}
*/
import "C"

import (
	"errors"
	"slices"
	"unsafe"
)

// Classifier runs a converted model that has double input and integer labels.
// Goroutines may share one.
type Classifier struct{ model C.Model }

// OpenClassifier loads the plugin from library, and then the model at path.
func OpenClassifier(library, path string) (*Classifier, error) {
	if C.ort() == nil {
		return nil, errors.New("this needs ONNX Runtime 1.25 or newer")
	}
	cLibrary, cPath := C.CString(library), C.CString(path)
	defer C.free(unsafe.Pointer(cLibrary))
	defer C.free(unsafe.Pointer(cPath))
	classifier := &Classifier{}
	if err := asError(C.open_model(cLibrary, cPath, &classifier.model)); err != nil {
		classifier.Close()
		return nil, err
	}
	return classifier, nil
}

// Classify returns the row's label and each class's probability.
func (c *Classifier) Classify(row []float64) (int64, []float64, error) {
	var answer C.Answer
	defer C.release_answer(&answer)
	cells := (*C.double)(unsafe.SliceData(row))
	if err := asError(C.run_model(c.model, cells, C.int64_t(len(row)), &answer)); err != nil {
		return 0, nil, err
	}
	probabilities := unsafe.Slice((*float64)(answer.probabilities), answer.classes)
	return *(*int64)(answer.label), slices.Clone(probabilities), nil
}

// Close frees the session.
func (c *Classifier) Close() {
	C.close_model(c.model)
	c.model = C.Model{}
}

func asError(status *C.OrtStatus) error {
	if status == nil {
		return nil
	}
	defer C.release_status(status)
	return errors.New(C.GoString(C.error_message(status)))
}
