// Enters a stand-in kernel that overwrites every register that a kernel may, while the caller keeps values in
// those that C preserves. It must be built with optimisation. The kernel also multiplies a subnormal by one.
#include <assert.h>
#include <stdint.h>

void model_kiln_enter(float *table, char *scratch, int64_t begin, int64_t end, void (*kernel)(void));
void kernel(void);

#ifdef __x86_64__
#define INTEGERS(F) F(rbx) F(r12) F(r13) F(r14) F(r15)
#define DOUBLES(F)
#define SPOIL(name) "xor %" #name ", %" #name "\n"
__asm__(".text\nkernel:\n" INTEGERS(SPOIL) "movss (%rdi), %xmm0\nmulss 4(%rdi), %xmm0\nmovss %xmm0, (%rdi)\nret\n");
#else
#define INTEGERS(F) F(x19) F(x20) F(x21) F(x22) F(x23) F(x24) F(x25) F(x26) F(x27)
#define DOUBLES(F) F(d8) F(d9) F(d10) F(d11) F(d12) F(d13) F(d14) F(d15)
#define SPOIL(name) "mov " #name ", #0\n"
#define SPOIL_DOUBLE(name) "movi " #name ", #0\n"
__asm__(".text\n.balign 4\nkernel:\n" INTEGERS(SPOIL) DOUBLES(SPOIL_DOUBLE)
        "ldp s0, s1, [x0]\nfmul s0, s0, s1\nstr s0, [x0]\nret\n");
#endif

#define KEEP(name) \
  register long name __asm__(#name) = __COUNTER__ + 1; \
  volatile long was_##name = name; \
  __asm__ volatile("" : "+r"(name));
#define KEEP_DOUBLE(name) \
  register double name __asm__(#name) = __COUNTER__ + 1; \
  volatile double was_##name = name; \
  __asm__ volatile("" : "+w"(name));
#define CHECK(name) __asm__ volatile("" : "+r"(name)); assert(name == was_##name);
#define CHECK_DOUBLE(name) __asm__ volatile("" : "+w"(name)); assert(name == was_##name);

int main(void) {
  static float factors[] = {1e-40f, 1};
  INTEGERS(KEEP)
  DOUBLES(KEEP_DOUBLE)
  model_kiln_enter(factors, 0, 0, 0, kernel);
  INTEGERS(CHECK)
  DOUBLES(CHECK_DOUBLE)
  assert(factors[0] == 0);
  return 0;
}
