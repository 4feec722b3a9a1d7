// What translated PTX calls. Every register is a u64 that holds its value's bits.
#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8, b8, pred;
typedef uint16_t u16, b16;
typedef uint32_t u32, b32;
typedef uint64_t u64, b64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef unsigned __int128 u128;
typedef __int128 s128;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define CAST(From, To, x) (((union { From from; To to; }){.from = (x)}).to)
#define as_f16(bits) ((f32)CAST(u16, f16, bits))
#define as_f32(bits) CAST(u32, f32, bits)
#define as_f64(bits) CAST(u64, f64, bits)
#define bits_f16(x) CAST(f16, u16, x)
#define bits_f32(x) CAST(f32, u32, x)
#define bits_f64(x) CAST(f64, u64, x)

static u32 tid[3], ntid[3], ctaid[3], nctaid[3];
static char shared[1 << 17] __attribute__((aligned(64)));
static int carry;

// For each load and store in the module, the range that it has touched since this was cleared.
u64 lowest[SITES + 1], highest[SITES + 1];

static void fail(const char* message) {
  fprintf(stderr, "The stand-in driver met %s\n", message);
  abort();
}

static char* touch(char* at, u64 bytes, int site) {
  if ((u64)at % bytes) fail("a misaligned address");
  if (!highest[site] || (u64)at < lowest[site]) lowest[site] = (u64)at;
  if ((u64)at + bytes > highest[site]) highest[site] = (u64)at + bytes;
  return at;
}

static f32 flushed(f32 x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }

static u32 permuted(u32 low, u32 high, u32 choices) {
  u32 result = 0;
  for (int at = 0; at < 4; at++) {
    int choice = choices >> 4 * at & 15;
    u8 byte = ((u64)high << 32 | low) >> 8 * (choice & 7);
    result |= (u32)(choice & 8 ? (byte & 128 ? 255 : 0) : byte) << 8 * at;
  }
  return result;
}

// A thread returns 1 at a barrier, and goes on from there when it is called with the same registers.
// Blocks and threads run last to first, so a kernel that counts on their order goes wrong.
static void launch(int (*thread)(u64*, void**), size_t registers, u32* extents, void** parameters) {
  memcpy(nctaid, extents, sizeof nctaid);
  memcpy(ntid, extents + 3, sizeof ntid);
  int threads = ntid[0] * ntid[1] * ntid[2];
  u64* saved = malloc(8 * registers * threads + 8);
  char done[1024];
  for (ctaid[2] = nctaid[2]; ctaid[2]--;)
    for (ctaid[1] = nctaid[1]; ctaid[1]--;)
      for (ctaid[0] = nctaid[0]; ctaid[0]--;) {
        for (int t = 0; t < threads; t++) saved[t * registers] = done[t] = 0;
        for (int left = threads; left;)
          for (int t = threads; t--;) {
            if (done[t]) continue;
            tid[0] = t % ntid[0], tid[1] = t / ntid[0] % ntid[1], tid[2] = t / ntid[0] / ntid[1];
            if (!thread(saved + t * registers, parameters)) done[t] = 1, left--;
          }
      }
  free(saved);
}
