//! The rewrites that make a module fit a driver, one in each file. A pass may use `ir`, `analysis`
//! and `edit`, and never another pass. `program/quirks/table.rs` gives their order, and the drivers
//! that get each.

pub mod access_attributes;
pub mod arena_arguments;
pub mod block_order;
pub mod bool_arguments;
pub mod built_in_inputs;
pub mod debug_info;
pub mod declarations;
pub mod demote_doubles;
pub mod early_returns;
pub mod forward_pointers;
pub mod generic_pointers;
pub mod hints;
pub mod inline_functions;
pub mod integer_widths;
pub mod kernel_aliases;
pub mod link_once;
pub mod local_warps;
pub mod long_composites;
pub mod loop_merges;
pub mod metadata_variables;
pub mod narrow_atomics;
pub mod non_uniform_version;
pub mod packed_arguments;
pub mod pass;
pub mod path_kernel_names;
pub mod plain_kernel_names;
mod prelude;
pub mod printf_choices;
pub mod printf_floats;
pub mod printf_import;
pub mod printf_letters;
pub mod printf_strings;
pub mod repeated_decorations;
pub mod repeated_names;
pub mod repeated_parents;
pub mod sampler_variables;
pub mod string_variables;
pub mod subgroup_size;
pub mod unreached_code;
pub mod unread_variables;
pub mod unused_capabilities;
pub mod variable_table;
pub mod version;
pub mod warps_in_step;
pub mod work_item_imports;
