/* Classifies one picture from C: sample_classify_c model.pth model.json pictures/bag.png */
#include <refcnn/refcnn.h>
#include <stdio.h>
#include <stdlib.h>

static void check(refcnn_status status) {
  if (status == REFCNN_OK) return;
  fprintf(stderr, "%s\n", refcnn_last_error());
  exit(2);
}

static refcnn_buffer buffer_for(const refcnn_tensor_info* info) {
  const refcnn_buffer buffer = {malloc(info->count * sizeof(float)), info->count};
  return buffer;
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: sample_classify_c WEIGHTS DESCRIPTION PICTURE\n");
    return 2;
  }
  const char* const options[] = {"graph", argv[2], NULL};
  refcnn_model* model = NULL;
  check(refcnn_model_open(argv[1], options, &model));
  for (size_t i = 0; refcnn_model_note(model, i) != NULL; ++i) {
    fprintf(stderr, "note: %s\n", refcnn_model_note(model, i));
  }

  const refcnn_buffer input = buffer_for(refcnn_model_input(model, 0));
  const refcnn_buffer scores = buffer_for(refcnn_model_output(model, 0));
  check(refcnn_model_prepare_file(model, argv[3], input.values, input.count));
  check(refcnn_model_run(model, &input, 1, &scores, 1));

  size_t best = 0;
  for (size_t i = 1; i < scores.count; ++i) {
    if (scores.values[i] > scores.values[best]) best = i;
  }
  const char* label = refcnn_model_label(model, best);
  printf("%s (class %zu)\n", label != NULL ? label : "no label", best);

  free(input.values);
  free(scores.values);
  refcnn_model_close(model);
  return 0;
}
