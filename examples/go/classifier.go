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
enum { LABEL, PROBABILITIES, CONTRIBUTIONS, LEAVES, OUTPUTS };
typedef struct { OrtValue* values[OUTPUTS]; void* data[OUTPUTS]; size_t sizes[OUTPUTS]; } Answer;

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
	const char* output_names[] = {"label", "probabilities", "contributions", "leaves"};
	OrtValue* input = NULL;
	OrtStatus* status = ort()->CreateTensorWithDataAsOrtValue(model.memory, row,
		columns * sizeof(double), shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, &input);
	const OrtValue* inputs[] = {input};
	if (!status) status = ort()->Run(model.session, NULL, input_names, inputs, 1, output_names, OUTPUTS, answer->values);
	for (int i = 0; i < OUTPUTS && !status; ++i) {
		OrtTensorTypeAndShapeInfo* info = NULL;
		status = ort()->GetTensorMutableData(answer->values[i], &answer->data[i]);
		if (!status) status = ort()->GetTensorTypeAndShape(answer->values[i], &info);
		if (!status) status = ort()->GetTensorShapeElementCount(info, &answer->sizes[i]);
		ort()->ReleaseTensorTypeAndShapeInfo(info);
	}
	ort()->ReleaseValue(input);
	return status;
}

static void release_answer(Answer* answer) {
	for (int i = 0; i < OUTPUTS; ++i) ort()->ReleaseValue(answer->values[i]);
}
*/
import "C"

import (
	"errors"
	"slices"
	"unsafe"
)

// Answer is what the model says of one row.
type Answer struct {
	Label         int64
	Probabilities []float64
	// Contributions holds each class's SHAP value for one column after another, and then the base values.
	Contributions []float64
	// Leaves holds the row's leaf in each tree.
	Leaves []int32
}

// Classifier runs a model that has double input and integer labels, converted with explain=True.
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

// Classify scores and explains one row.
func (c *Classifier) Classify(row []float64) (Answer, error) {
	var answer C.Answer
	defer C.release_answer(&answer)
	cells := (*C.double)(unsafe.SliceData(row))
	if err := asError(C.run_model(c.model, cells, C.int64_t(len(row)), &answer)); err != nil {
		return Answer{}, err
	}
	return Answer{
		Label:         output[int64](&answer, C.LABEL)[0],
		Probabilities: output[float64](&answer, C.PROBABILITIES),
		Contributions: output[float64](&answer, C.CONTRIBUTIONS),
		Leaves:        output[int32](&answer, C.LEAVES),
	}, nil
}

func output[T any](answer *C.Answer, index int) []T {
	return slices.Clone(unsafe.Slice((*T)(answer.data[index]), answer.sizes[index]))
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
