//! The OpenCL library beneath the layer, and the calls that the layer makes to it.

pub mod beneath;
pub mod call;
pub mod facts;
pub mod tables;
pub mod values;
