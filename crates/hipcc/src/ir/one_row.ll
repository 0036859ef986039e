; When a block is launched as one row, the loader passes its true shape as the global offset, which
; HIP does not otherwise use. Every other launch has an offset of zero.

declare spir_func i64 @_Z27__spirv_BuiltInGlobalOffseti(i32)
declare spir_func i64 @_Z28__spirv_BuiltInWorkgroupSizei(i32)
declare spir_func i64 @_Z32__spirv_BuiltInLocalInvocationIdi(i32)

; The loader looks for this name to learn that it may launch a kernel's blocks as one row.
define spir_func i64 @__spvload_block_size(i32 %axis) alwaysinline nounwind {
  %true = call spir_func i64 @_Z27__spirv_BuiltInGlobalOffseti(i32 %axis)
  %launched = call spir_func i64 @_Z28__spirv_BuiltInWorkgroupSizei(i32 %axis)
  %is_plain = icmp eq i64 %true, 0
  %size = select i1 %is_plain, i64 %launched, i64 %true
  ret i64 %size
}

define internal spir_func i64 @__spvload_index_in_block(i32 %axis) alwaysinline nounwind {
  %width = call spir_func i64 @_Z27__spirv_BuiltInGlobalOffseti(i32 0)
  %is_plain = icmp eq i64 %width, 0
  br i1 %is_plain, label %plain, label %one_row

plain:
  %given = call spir_func i64 @_Z32__spirv_BuiltInLocalInvocationIdi(i32 %axis)
  ret i64 %given

one_row:
  %height = call spir_func i64 @_Z27__spirv_BuiltInGlobalOffseti(i32 1)
  %position = call spir_func i64 @_Z32__spirv_BuiltInLocalInvocationIdi(i32 0)
  %w = trunc i64 %width to i32
  %h = trunc i64 %height to i32
  %p = trunc i64 %position to i32
  %row = udiv i32 %p, %w
  %x = urem i32 %p, %w
  %y = urem i32 %row, %h
  %z = udiv i32 %row, %h
  %is_x = icmp eq i32 %axis, 0
  %is_y = icmp eq i32 %axis, 1
  %y_or_z = select i1 %is_y, i32 %y, i32 %z
  %index = select i1 %is_x, i32 %x, i32 %y_or_z
  %wide = zext i32 %index to i64
  ret i64 %wide
}
