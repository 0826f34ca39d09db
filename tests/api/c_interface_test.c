/* The C interface, from C. It runs in samples/fashion-mnist. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "refcnn/refcnn.h"

enum { kSide = 28, kPixels = kSide * kSide, kClasses = 10 };

static int failures = 0;

static void check(int passed, const char* text, int line) {
  if (passed) return;
  ++failures;
  printf("line %d: %s (last error: %s)\n", line, text, refcnn_last_error());
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CHECK_OK(call) CHECK((call) == REFCNN_OK)
#define CHECK_ERROR(call, part) \
  CHECK((call) == REFCNN_ERROR && strstr(refcnn_last_error(), part) != NULL)

static const char* const kGraph[] = {"graph", "model.json", NULL};
static float sneaker[kPixels];
static double expected[kClasses];

static void test_checkpoint(void) {
  refcnn_checkpoint* layers = NULL;
  refcnn_tensor_info info = {0};
  CHECK_OK(refcnn_checkpoint_open("sneaker-layers.npz", &layers));
  CHECK(strcmp(refcnn_checkpoint_name(layers, 0), "input") == 0);
  CHECK(refcnn_checkpoint_name(layers, 17) != NULL && refcnn_checkpoint_name(layers, 18) == NULL);
  CHECK_OK(refcnn_checkpoint_info(layers, "pool1", &info));
  CHECK(strcmp(info.name, "pool1") == 0 && info.rank == 4 && info.shape[1] == 24);
  CHECK(info.count == 4704);
  CHECK_OK(refcnn_checkpoint_floats(layers, "input", sneaker, kPixels));
  CHECK_OK(refcnn_checkpoint_doubles(layers, "fc", expected, kClasses));
  CHECK(fabs(sneaker[0] + 0.286 / 0.353) < 1e-6);

  CHECK_ERROR(refcnn_checkpoint_info(layers, "pool3", &info), "did you mean");
  CHECK_ERROR(refcnn_checkpoint_doubles(layers, "fc", expected, 9), "the array has 9");
  CHECK_ERROR(refcnn_checkpoint_doubles(layers, "fc", NULL, kClasses), "NULL");
  CHECK_ERROR(refcnn_checkpoint_doubles(NULL, "fc", expected, kClasses), "NULL");
  refcnn_checkpoint_close(layers);

  CHECK_ERROR(refcnn_checkpoint_open("absent.pth", &layers), "absent.pth");
  CHECK(layers == NULL);
  refcnn_checkpoint_close(layers);
}

static void check_scores(const refcnn_model* model, float* input) {
  float scores[kClasses] = {0};
  const refcnn_buffer in = {input, kPixels}, out = {scores, kClasses};
  CHECK_OK(refcnn_model_run(model, &in, 1, &out, 1));
  for (int i = 0; i < kClasses; ++i) CHECK(fabs(scores[i] - expected[i]) < 5e-5);
}

static void test_pictures(void) {
  enum { kStride = 4 * kSide + 5 };
  static uint8_t frame[kSide * kStride];
  refcnn_image image = {frame, kSide, kSide, REFCNN_BGRA, kStride};
  float input[kPixels] = {0};
  refcnn_model* model = NULL;
  CHECK_OK(refcnn_model_open("model.pth", kGraph, &model));
  CHECK(refcnn_model_input(model, 0)->count == kPixels && refcnn_model_input(model, 1) == NULL);
  CHECK(refcnn_model_output(model, 0)->shape[1] == kClasses);
  CHECK(strcmp(refcnn_model_label(model, 7), "Sneaker") == 0 && !refcnn_model_label(model, 10));

  for (int i = 0; i < kPixels; ++i) {
    const int gray = (int)lround((sneaker[i] * 0.353 + 0.286) * 255);
    memset(&frame[i / kSide * kStride + i % kSide * 4], gray, 3);
  }
  CHECK_OK(refcnn_model_prepare(model, &image, input, kPixels));
  check_scores(model, input);
  memset(input, 0, sizeof input);
  CHECK_OK(refcnn_model_prepare_file(model, "pictures/sneaker.png", input, kPixels));
  check_scores(model, input);

  /* White, with its second plane somewhere else. */
  static uint8_t chroma[kPixels / 2];
  const refcnn_image nv12 = {frame, kSide, kSide, REFCNN_NV12, 0, chroma};
  memset(frame, 235, sizeof frame);
  memset(chroma, 128, sizeof chroma);
  CHECK_OK(refcnn_model_prepare(model, &nv12, input, kPixels));
  CHECK(fabs(input[kPixels - 1] - (1 - 0.286) / 0.353) < 1e-6);

  const refcnn_buffer whole = {input, kPixels}, part = {input, 5};
  CHECK_ERROR(refcnn_model_run(model, &part, 1, &whole, 1), "784 elements, but the array has 5");
  CHECK_ERROR(refcnn_model_run(model, &whole, 1, &part, 1), "10 elements, but the array has 5");
  CHECK_ERROR(refcnn_model_run(model, &whole, 1, NULL, 0), "0 buffers");
  image.format = 9;
  CHECK_ERROR(refcnn_model_prepare(model, &image, input, kPixels), "pixel format");
  refcnn_model_close(model);
}

static void test_memory(void) {
  static char content[1 << 18];
  const char* const options[] = {"graph", "model.json", "backend", "reference", NULL};
  FILE* file = fopen("model.pth", "rb");
  const size_t size = fread(content, 1, sizeof content, file);
  fclose(file);
  refcnn_model* model = NULL;
  refcnn_checkpoint* weights = NULL;
  CHECK(refcnn_checkpoint_open_memory(content, size / 2, &weights) == REFCNN_ERROR);
  CHECK_OK(refcnn_checkpoint_open_memory(content, size, &weights));
  CHECK_OK(refcnn_model_open_memory(content, size, options, &model));
  memset(content, 0, size);
  check_scores(model, sneaker);
  CHECK(strcmp(refcnn_checkpoint_name(weights, 0), "conv1.weight") == 0);
  refcnn_checkpoint_close(weights);
  refcnn_model_close(model);
}

static void test_options(void) {
  static const struct {
    const char *key, *value, *error;
  } wrong[] = {{"thread", "2", "did you mean 'threads'"},
               {"threads", "2x", "not a count"},
               {"threads", NULL, "value is NULL"},
               {"backend", "gpu", "not fast or reference"}};
  refcnn_model* model = NULL;
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; ++i) {
    const char* const options[] = {"graph", "model.json", wrong[i].key, wrong[i].value, NULL};
    CHECK_ERROR(refcnn_model_open("model.pth", options, &model), wrong[i].error);
  }
  const char* const batch[] = {"graph", "model.json", "input-shape", "3x1x28x28", NULL};
  CHECK_OK(refcnn_model_open("model.pth", batch, &model));
  CHECK(refcnn_model_output(model, 0)->count == 30);
  refcnn_model_close(model);
}

static void test_arrays(void) {
  static const char kNet[] =
      "{\"refcnn\": 1, \"inputs\": [{\"shape\": [1, 1, 1, 2]}],"
      " \"layers\": [{\"name\": \"y\", \"op\": \"neg\"}]}";
  uint8_t bytes[2] = {3, 200};
  int64_t negated[2] = {0};
  const refcnn_array in = {REFCNN_UINT8, bytes, 2}, out = {REFCNN_INT64, negated, 2};
  refcnn_model* model = NULL;
  CHECK_OK(refcnn_model_open_memory(kNet, sizeof kNet - 1, NULL, &model));
  CHECK(refcnn_model_input_type(model, 0)->dtype == REFCNN_FLOAT32);
  CHECK(strstr(refcnn_model_note(model, 0), "(see \"scale\", \"mean\" and \"std\")") != NULL);
  CHECK_OK(refcnn_model_run_arrays(model, &in, 1, &out, 1));
  CHECK(negated[0] == -3 && negated[1] == -200);
  CHECK_ERROR(refcnn_model_run_arrays(model, &in, 1, &in, 1), "-3 does not fit uint8");
  refcnn_model_close(model);
}

/* Verifies a trace that holds one layer. */
static refcnn_report* verified(const refcnn_model* model, const char* name, refcnn_array layer,
                               const char* const* options) {
  const refcnn_array input = {REFCNN_FLOAT32, sneaker, kPixels};
  refcnn_checkpoint* trace = NULL;
  refcnn_report* report = NULL;
  CHECK_OK(refcnn_checkpoint_create(&trace));
  CHECK_OK(refcnn_checkpoint_add(trace, name, layer, NULL, 0));
  CHECK_OK(refcnn_verify(model, trace, &input, 1, options, &report));
  refcnn_checkpoint_close(trace);
  return report;
}

static void test_verify(void) {
  static float conv1[24 * kPixels];
  const char* const partial[] = {"partial", "true", NULL};
  const char* const picture[] = {"input", "pictures/sneaker.png", NULL};
  const refcnn_array input = {REFCNN_FLOAT32, sneaker, kPixels};
  const refcnn_array first = {REFCNN_FLOAT32, conv1, sizeof conv1 / sizeof *conv1};
  double scores[kClasses];
  const refcnn_array last = {REFCNN_FLOAT64, scores, kClasses};
  refcnn_model* model = NULL;
  refcnn_checkpoint* file = NULL;
  refcnn_report* report = NULL;
  CHECK_OK(refcnn_model_open("model.pth", kGraph, &model));
  CHECK_OK(refcnn_verify_path(model, "sneaker-layers.npz", NULL, 0, picture, &report));
  CHECK(refcnn_report_ok(report) && strstr(refcnn_report_text(report), "is right") != NULL);
  refcnn_report_close(report);

  refcnn_guess best = {0};
  CHECK_OK(refcnn_model_run_arrays(model, &input, 1, &last, 1));
  CHECK_OK(refcnn_model_top(model, &last, 1, &best, 1));
  CHECK(best.index == 7 && strcmp(best.label, "Sneaker") == 0);

  CHECK_OK(refcnn_checkpoint_open("sneaker-layers.npz", &file));
  CHECK_OK(refcnn_checkpoint_read(file, "conv1", first));
  refcnn_checkpoint_close(file);
  report = verified(model, "conv1", first, NULL);
  CHECK(!refcnn_report_ok(report) && !refcnn_report_complete(report));
  refcnn_report_close(report);
  report = verified(model, "conv1", first, partial);
  CHECK(refcnn_report_ok(report));
  refcnn_report_close(report);

  conv1[0] += 1;
  report = verified(model, "conv1", first, partial);
  CHECK(!refcnn_report_ok(report) && strcmp(refcnn_report_finding(report, 0)->layer, "conv1") == 0);
  refcnn_report_close(report);
  refcnn_model_close(model);
}

static void test_quantize(const char* path) {
  const char* graph[] = {"graph", "model.json", NULL};
  const char* options[] = {"input", "pictures", "integer-io", "true", NULL};
  const char* single[] = {"rounding", "single", NULL};
  static float pixels[2 * 28 * 28];
  const refcnn_array samples = {REFCNN_FLOAT32, pixels, sizeof pixels / sizeof *pixels};
  const refcnn_quantized* result = NULL;
  refcnn_model* model = NULL;
  CHECK_OK(refcnn_model_open("model.pth", graph, &model));
  CHECK_OK(refcnn_model_quantize(model, &samples, 1, path, options, &result));
  CHECK(result != NULL && !result->poor && result->decibels > 30);
  CHECK(result != NULL && strstr(result->json, "\"samples\": 6") != NULL);
  refcnn_model_close(model);
  CHECK_OK(refcnn_model_open(path, single, &model));
  refcnn_model_close(model);
  CHECK(remove(path) == 0);
}

static void test_tasks(void) {
  const char* masks[] = {"layer", "brightness", "segment", "true", NULL};
  const uint8_t pixels[] = {0, 255};
  const refcnn_image image = {pixels, 2, 1, REFCNN_GRAY, 0};
  uint8_t rgb[6];
  refcnn_detections found = {0};
  refcnn_mask mask = {0};
  const refcnn_evaluation* result = NULL;
  refcnn_model* model = NULL;
  CHECK_OK(refcnn_model_open("../frames/bright-squares.json", NULL, &model));
  CHECK_OK(refcnn_model_detect(model, &image, &found));
  CHECK(found.count == 1 && found.items[0].left == 1 && strcmp(found.items[0].label, "light") == 0);
  CHECK_OK(refcnn_model_detect_file(model, "pictures/bag.png", &found));
  CHECK_ERROR(refcnn_model_segment(model, &image, &mask), "\"segment\"");
  refcnn_model_close(model);
  CHECK_OK(refcnn_model_open("../frames/bright-squares.json", masks, &model));
  CHECK_OK(refcnn_model_segment(model, &image, &mask));
  CHECK(mask.width == 2 && mask.classes[0] == 0 && mask.classes[1] == 1);
  CHECK_OK(refcnn_model_draw(model, &image, rgb, sizeof rgb));
  CHECK(rgb[0] == 0 && rgb[3] < 255);
  refcnn_model_close(model);
  CHECK_OK(refcnn_model_open("model.pth", kGraph, &model));
  /* The one subfolder is class 0, which none of its pictures shows. */
  CHECK_OK(refcnn_model_evaluate(model, ".", NULL, model, &result));
  CHECK(result != NULL && result->samples == 4 && result->top1 == 0 && result->agreement == 1);
  refcnn_model_close(model);
}

/* The argument is a path at which a model may be written. */
int main(int argc, char** argv) {
  if (argc > 1) test_quantize(argv[1]);
  test_checkpoint();
  test_pictures();
  test_memory();
  test_options();
  test_arrays();
  test_verify();
  test_tasks();
  return failures != 0;
}
