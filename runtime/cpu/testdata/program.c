// Three objects for loader_test.cc, which between them refer to things in each way that compiled code does.

typedef int Vector __attribute__((vector_size(16)));
int sibling(int x);
int outside(int x);
extern const int outside_table[2];

#if defined(FIRST)

static volatile const char kByte = 1;
static volatile const short kShort = 2;
static volatile const int kInt = 3;
static volatile const long kLong = 4;
static volatile const Vector kVector = {0, 0, 5, 0};
static int Twice(int x) { return 2 * x; }
static int (*volatile const kFunctions[])(int) = {Twice, sibling, outside};

// Returns 103.
int ferry_main(void* context) {
  const Vector vector = kVector;
  int sum = kByte + kShort + kInt + kLong + vector[2] + outside_table[1];
  for (volatile int i = 0; i < 3; ++i) sum += kFunctions[i](1);
  return outside(sibling(sum));
}

#ifdef __aarch64__
void _start(void) {
  register long status __asm__("x0") = ferry_main(0);
  __asm__ volatile("mov x8, 93; svc 0" : : "r"(status) : "x8");  // exit
}
#endif

#elif defined(SECOND)

int sibling(int x) { return outside(x + 1); }

#else

const int outside_table[2] = {0, 2};
int outside(int x) { return x + 20; }

#endif
