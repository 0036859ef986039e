//! Turns what forgiving drivers put up with into standard SPIR-V. Each mend returns whether it
//! changed anything, and leaves alone what it does not fully understand.

mod arguments;
mod built_ins;
mod generic;
mod hints;
mod imports;
mod requirements;
mod tidy;
