//! The editable form of a module. Everything that rewrites SPIR-V works on this.

mod draft;
mod emit;
mod error;
mod fields;
mod inst;

pub use draft::Draft;
pub use emit::Emitter;
pub use error::{Result, RewriteError, refuse};
pub use fields::Field;
pub use inst::Operand::{Id, Literal};
pub use inst::{Function, Inst, Operand, function_id, has_body, parameters, start_of_code, string_operands};
