// For `spvload doctor`.

kernel void squares(global uint *out) { out[get_global_id(0)] = get_global_id(0) * get_global_id(0) + 1; }
