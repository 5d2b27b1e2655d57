//! Broadcasting and strides, as in NumPy.

/// The shape that two broadcast to, if there is one.
pub fn broadcast(one: &[usize], other: &[usize]) -> Option<Vec<usize>> {
    let length = |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    let joined = (1..=one.len().max(other.len())).rev().map(|back| match (length(one, back), length(other, back)) {
        (1, length) | (length, 1) => Some(length),
        (a, b) => (a == b).then_some(a),
    });
    joined.collect()
}

pub fn spreads_to(shape: &[usize], whole: &[usize]) -> bool {
    broadcast(shape, whole).is_some_and(|joined| joined == whole)
}

/// Counts an axis from the start. A negative one counts from the end.
pub fn axis_of(axis: i64, shape: &[usize]) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis }).ok().filter(|&axis| axis < shape.len())
}

/// The strides of an array in C order.
pub fn strides_of(shape: &[usize]) -> Vec<i64> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as i64).collect()
}

/// Yields the position of each element of a view, in C order.
pub fn positions(offset: i64, axes: impl IntoIterator<Item = (usize, i64)>) -> impl Iterator<Item = usize> {
    let mut axes: Vec<_> =
        axes.into_iter().filter(|axis| axis.0 != 1).map(|(length, stride)| (length, stride, 0)).collect();
    let (size, mut position) = (axes.iter().map(|axis| axis.0).product(), offset);
    (0..size).map(move |_: usize| {
        let found = position as usize;
        for (length, stride, index) in axes.iter_mut().rev() {
            *index += 1;
            if index < length {
                position += *stride;
                break;
            }
            position -= *stride * (std::mem::take(index) as i64 - 1);
        }
        found
    })
}

/// Yields the position in an array of each element of the whole that it broadcasts to.
pub fn spread(shape: &[usize], whole: &[usize]) -> impl Iterator<Item = usize> + use<> {
    let own = shape.iter().zip(strides_of(shape)).map(|(&length, stride)| if length == 1 { 0 } else { stride });
    let strides = std::iter::repeat_n(0, whole.len() - shape.len()).chain(own);
    positions(0, whole.iter().copied().zip(strides).collect::<Vec<_>>())
}

/// Yields the positions of an array along those of its axes, with the last one moving fastest.
pub fn along(shape: &[usize], axes: impl IntoIterator<Item = usize>) -> impl Iterator<Item = usize> {
    let strides = strides_of(shape);
    positions(0, axes.into_iter().map(|axis| (shape[axis], strides[axis])).collect::<Vec<_>>())
}
