// Tells the host at which address kernels see a buffer.

kernel void address_of(global uchar *buffer, global ulong *address) { *address = (ulong)buffer; }
