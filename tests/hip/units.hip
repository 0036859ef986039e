// Three translation units, chosen by UNIT. The second calls a function that only the third defines.

#if UNIT == 1
__global__ void clear(float *cells) { cells[threadIdx.x] = 0; }
int main() {}
#elif UNIT == 2
__device__ float damp(float);
__device__ __attribute__((noinline)) float smooth(float x) { return damp(x) + 1; }
__global__ void relax(float *cells, int count) { cells[count] = smooth(cells[0]); }
#else
__device__ float damp(float x) { return x / 2; }
__global__ void halve(float *cells) { cells[threadIdx.x] = damp(cells[threadIdx.x]); }
#endif
