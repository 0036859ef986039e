// chipStar's abort flag, with the kernels that set it up, for a module that traps and has none.

global ulong __chip_var___chipspv_abort_called;

kernel void __chip_var_info___chipspv_abort_called(global ulong *info) {
  info[0] = sizeof(int), info[1] = sizeof(int), info[2] = 0;
}

kernel void __chip_var_bind___chipspv_abort_called(global uchar *flag) { __chip_var___chipspv_abort_called = (ulong)flag; }
