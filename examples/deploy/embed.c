// Prints how alike each of its sentences is to the first, with the library that export_embedder.py makes.
//
//   cc embed.c -I. -L. -lembedder -Wl,-rpath,. -o embed
//   ./embed "A man is eating food." "A man eats bread." "The sky is blue."

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "embedder.h"

enum {
  kMaxWords = 32768,
  kMaxWordBytes = 128,
  kWidth = EMBEDDER_OUTPUT_EMBEDDINGS_ELEMENTS / EMBEDDER_SIZE_BATCH_MAX,
};

static char vocabulary[kMaxWords][kMaxWordBytes];
static int word_count;

static int Find(const char* prefix, const char* text, int length) {
  char word[kMaxWordBytes];
  if (snprintf(word, sizeof word, "%s%.*s", prefix, length, text) >= kMaxWordBytes) return -1;
  for (int i = 0; i < word_count; ++i) {
    if (strcmp(vocabulary[i], word) == 0) return i;
  }
  return -1;
}

static int IsInWord(char c) { return isalnum((unsigned char)c) || (unsigned char)c >= 128; }

// WordPiece, which cuts each word into the longest known pieces. Unlike the model's own tokenizer it keeps accents.
static int Tokenize(char* text, int64_t* tokens) {
  for (char* c = text; *c; ++c) *c = (char)tolower((unsigned char)*c);
  int count = 0;
  tokens[count++] = Find("[CLS]", "", 0);
  for (const char* rest = text; *rest && count + 1 < EMBEDDER_SIZE_LENGTH_MAX;) {
    int whole = 1;
    while (IsInWord(rest[0]) && IsInWord(rest[whole])) ++whole;
    const char* prefix = rest > text && IsInWord(rest[-1]) && IsInWord(rest[0]) ? "##" : "";
    int length = whole;
    while (length > 0 && Find(prefix, rest, length) < 0) --length;
    if (!isspace((unsigned char)*rest)) tokens[count++] = length ? Find(prefix, rest, length) : Find("[UNK]", "", 0);
    rest += length ? length : whole;
  }
  tokens[count++] = Find("[SEP]", "", 0);
  return count;
}

int main(int argc, char** argv) {
  const int batch = argc - 1;
  FILE* file = fopen("vocabulary.txt", "r");
  if (!file || batch < EMBEDDER_SIZE_BATCH_MIN || batch > EMBEDDER_SIZE_BATCH_MAX) {
    fprintf(stderr, "give 1 to %d sentences, in the folder of vocabulary.txt\n", EMBEDDER_SIZE_BATCH_MAX);
    if (file) fclose(file);
    return 2;
  }
  while (word_count < kMaxWords && fscanf(file, "%127s", vocabulary[word_count]) == 1) ++word_count;
  fclose(file);

  static int64_t sentences[EMBEDDER_SIZE_BATCH_MAX][EMBEDDER_SIZE_LENGTH_MAX], tokens[EMBEDDER_INPUT_TOKENS_ELEMENTS];
  int64_t length = 0;
  for (int i = 0; i < batch; ++i) {
    const int count = Tokenize(argv[i + 1], sentences[i]);
    if (count > length) length = count;
  }
  for (int i = 0; i < batch; ++i) memcpy(tokens + i * length, sentences[i], length * sizeof *tokens);

  static float embeddings[EMBEDDER_SIZE_BATCH_MAX][kWidth];
  int64_t sizes[EMBEDDER_SIZE_COUNT] = {[EMBEDDER_SIZE_BATCH] = batch, [EMBEDDER_SIZE_LENGTH] = length};
  const void* inputs[] = {tokens};
  void* outputs[] = {embeddings};
  const int code = embedder_run(inputs, outputs, &(ferry_run_options){.sizes = sizes});
  if (code != FERRY_RUN_OK) {
    fprintf(stderr, "%s\n", embedder_error(code));
    return 1;
  }
  for (int i = 0; i < batch; ++i) {
    float cosine = 0;
    for (int k = 0; k < kWidth; ++k) cosine += embeddings[0][k] * embeddings[i][k];
    printf("%.3f %s\n", cosine, argv[i + 1]);
  }
  return 0;
}
