//! Exact integers, arrays of them, and the plain graphs that compute public values and check assumptions.

mod array;
mod declaration;
mod evaluation;
mod graph;
mod integer;
mod node;
mod scaling;
mod shapes;

pub use array::Array;
pub(crate) use array::{MAX_BITS, Shape, check_shape, element_name};
pub(crate) use declaration::checked_inputs;
pub use declaration::{Declared, Values};
pub use graph::{Graph, Returns};
pub use integer::Integer;
pub use scaling::{Floats, Label, Plain, Scaling};
