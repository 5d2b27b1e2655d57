use super::limbs::Limbs;
use super::*;
use crate::glwe::{self, Glwes};
use crate::torus::to_turns;
use crate::{Context, Gadget, Isa, Ring, Seed, unfolded_rotation};

/// The product against schoolbook multiplication on words, for each radix schedule and instruction set.
#[test]
fn products_match_exact_arithmetic() {
    let shapes = [
        (64, 1, 1, 8, 1),
        (64, 2, 7, 9, 1),
        (128, 12, 12, 6, 1),
        (128, 3, 2, 4, 5),
        (256, 4, 4, 1, 8),
        (256, 2, 3, 10, 2),
        (512, 3, 3, 7, 3),
        (1024, 2, 2, 16, 4),
        (2048, 2, 2, 23, 1),
    ];
    for (size, inputs, columns, base_log, levels) in
        shapes.into_iter().chain([(4096, 1, 2, 15, 2), (16384, 1, 1, 9, 1)])
    {
        let shape = Shape { size, inputs, columns, gadget: Gadget::new(base_log, levels).unwrap() };
        let random = |row: usize, count: usize| {
            let mut words = vec![0u64; count];
            Seed::from([7; 32]).stream(row).fill(&mut words);
            words
        };
        // Inputs of 40 bits are exact as doubles.
        let [plus, minus] =
            [100, 101].map(|row| random(row, inputs * size).iter().map(|word| word >> 24 << 24).collect::<Vec<_>>());
        let shift = (size * 3 / 2 + 3 + base_log * size / 2) % (2 * size);
        let expected = exact_product(shape, &plus, shift, &minus, |row| random(row, columns * size));
        let tolerance = 2f64.powi(base_log as i32 - 51) * ((size * shape.rows()) as f64).sqrt();
        let row = |row| random(row, columns * size);
        for isa in Isa::available() {
            let found = product(&Context::new(1, isa).unwrap(), shape, &plus, shift, &minus, row);
            assert!(largest_error(&found, &expected) < tolerance, "{shape:?} on {}", isa.name());
        }
        assert_exact(shape, &plus, shift, &minus, row);
    }
}

/// Steps with a key of random words, against their definition. One step has an odd sum of exponents, and one an even
/// sum. The first has only multiples of 4, so an extended rotation puts it last and drops slots for it.
#[test]
fn unfolded_steps_match_exact_arithmetic() {
    let shapes = [
        (64, 1, 5, 3, 4, 1),
        (256, 1, 12, 1, 3, 1),
        (256, 2, 12, 1, 3, 1),
        (256, 2, 9, 1, 2, 1),
        (128, 3, 7, 2, 2, 1),
        (256, 3, 9, 1, 2, 1),
        (256, 3, 11, 1, 3, 1),
        (256, 4, 9, 1, 2, 1),
        (1024, 1, 10, 1, 2, 1),
        (4096, 1, 10, 1, 2, 1),
        (512, 1, 12, 1, 3, 2),
        (256, 2, 9, 1, 2, 4),
        (256, 1, 7, 2, 3, 8),
        (64, 1, 5, 3, 4, 8),
        (128, 1, 7, 2, 2, 2),
        (128, 3, 9, 1, 2, 2),
    ];
    for (size, rank, base_log, levels, bits, slots) in shapes {
        let (ring, gadget, terms) =
            (Ring::new(rank, size).unwrap(), Gadget::new(base_log, levels).unwrap(), (1 << bits) - 1);
        let (shape, length) = (Shape { size, inputs: rank + 1, columns: rank + 1, gadget }, slots * size);
        let row = |ggsw: usize, row: usize| {
            let mut words = vec![0u64; ring.words()];
            Seed::from([9; 32]).stream(ggsw * shape.rows() + row).fill(&mut words);
            words
        };
        let steps = [[12, length + 8, 0, 20], [2 * length - 1, 6, length, 0], [length + 3, 21, 2 * length - 2, 40]];
        let exponents = [&steps[0][..bits], &steps[1][..bits], &steps[2][..bits], &[0]].concat();
        let start: Vec<_> = (0..slots).map(|slot| row(3 * terms, slot)).collect();
        let order = if slots > 1 { [1, 2, 0] } else { [0, 1, 2] };
        let expected = order.into_iter().fold(start.clone(), |accumulator, step| {
            exact_step(shape, &accumulator, &steps[step][..bits], |pattern, at| row(step * terms + pattern - 1, at))
        });
        let tolerance = 2f64.powi(base_log as i32 - 50) * ((size * shape.rows() * terms) as f64).sqrt();
        for (isa, alone) in Isa::available().into_iter().flat_map(|isa| [(isa, false), (isa, true)]) {
            let (context, mut glwes) = (Context::new(1, isa).unwrap(), Glwes::new(ring, slots).unwrap());
            let key =
                UnfoldedKey::new(&context, shape, (3, bits), |ggsw, at, words| words.copy_from_slice(&row(ggsw, at)));
            (0..slots).for_each(|slot| glwe::from_words(&start[slot], size, glwes.get_mut(slot)));
            let (key, exponents, mut found) = (key.unwrap(), std::slice::from_ref(&exponents), vec![0; ring.words()]);
            unfolded_rotation::rotate(&context, (&key, ring, bits), exponents, (slots, alone), &mut glwes).unwrap();
            glwe::to_words(glwes.get(0), size, &mut found);
            assert!(largest_error(&found, &expected[0]) < tolerance, "{shape:?}, {slots} slots on {}", isa.name());
        }
    }
}

/// The slots of an accumulator, as its digits round it, plus its product with each pattern's matrix times Y^e - 1.
fn exact_step(
    shape: Shape,
    slots: &[Vec<u64>],
    exponents: &[usize],
    row: impl Fn(usize, usize) -> Vec<u64>,
) -> Vec<Vec<u64>> {
    let (size, unit, zero) = (shape.size, shape.gadget.weight(shape.gadget.levels - 1), vec![0; slots[0].len()]);
    let rounded = |word: &u64| word.wrapping_add(unit / 2) & unit.wrapping_neg();
    let mut sums: Vec<Vec<_>> = slots.iter().map(|slot| slot.iter().map(rounded).collect()).collect();
    for (pattern, slot) in
        (1..1 << exponents.len()).flat_map(|pattern| (0..slots.len()).map(move |slot| (pattern, slot)))
    {
        let product = exact_product(shape, &slots[slot], 0, &zero, |at| row(pattern, at));
        let shift: usize = exponents.iter().enumerate().map(|(at, a)| a * (pattern >> at & 1)).sum();
        for (at, &word) in product.iter().enumerate() {
            sums[slot][at] = sums[slot][at].wrapping_sub(word);
            let power = at % size * slots.len() + slot + shift;
            let sum = &mut sums[power % slots.len()][at - at % size + power / slots.len() % size];
            *sum = sum.wrapping_add(if (power / slots.len()) & size == 0 { word } else { word.wrapping_neg() });
        }
    }
    sums
}

/// The noise model's constants are fitted to the portable path, so they hold wherever the error is no larger.
#[test]
fn no_instruction_set_has_more_error_than_the_portable_one() {
    for (size, inputs, columns, base_log, levels) in [(512, 4, 32, 12, 2), (2048, 2, 8, 23, 1), (8192, 1, 2, 15, 2)] {
        let shape = Shape { size, inputs, columns, gadget: Gadget::new(base_log, levels).unwrap() };
        let row = |row: usize| {
            let mut words = vec![0u64; columns * size];
            Seed::from([8; 32]).stream(row).fill(&mut words);
            words
        };
        let plus: Vec<_> = row(100)[..inputs * size].iter().map(|word| word >> 24 << 24).collect();
        let zero = vec![0; inputs * size];
        let expected = exact_product(shape, &plus, 0, &zero, row);
        let squared_error = |isa| -> f64 {
            let found = product(&Context::new(1, isa).unwrap(), shape, &plus, 0, &zero, row);
            found.iter().zip(&expected).map(|(a, b)| to_turns(a.wrapping_sub(*b)).powi(2)).sum()
        };
        let portable = squared_error(*Isa::available().last().unwrap());
        for isa in Isa::available() {
            let ratio = squared_error(isa) / portable;
            println!("N = {size}, {}: {ratio:.3} of {portable:.4e}", isa.name());
            assert!(ratio < 1.05, "{shape:?} on {}", isa.name());
        }
    }
}

/// The bound on the transform's error is tightest when every digit and every limb is as large as it can be.
#[test]
fn exact_products_hold_at_the_largest_digits_and_limbs() {
    for (size, inputs, base_log, levels) in [(64, 1, 32, 1), (512, 4, 9, 3), (2048, 2, 12, 2), (8192, 2, 23, 1)] {
        let shape = Shape { size, inputs, columns: 1, gadget: Gadget::new(base_log, levels).unwrap() };
        let Limbs { bits, count } = Limbs::new(shape).unwrap();
        let nearly_halves = |bits: usize, count: usize| -> u64 {
            (1..=count.min(64 / bits)).map(|at| ((1 << (bits - 1)) - 1) << (64 - bits * at)).sum()
        };
        let plus = vec![nearly_halves(base_log, levels); inputs * size];
        assert_exact(shape, &plus, 0, &vec![0; inputs * size], |_| vec![nearly_halves(bits, count); size]);
    }
}

/// Every instruction set gives the same words: the product with the rounded key, to the bits that a double holds.
fn assert_exact(shape: Shape, plus: &[u64], shift: usize, minus: &[u64], row: impl Fn(usize) -> Vec<u64> + Sync) {
    let Limbs { bits, count } = Limbs::new(shape).unwrap();
    let unit = 1u64 << 64usize.saturating_sub(bits * count);
    let rounded = |at| row(at).iter().map(|word| word.wrapping_add(unit / 2) & unit.wrapping_neg()).collect();
    let expected = exact_product(shape, plus, shift, minus, rounded);
    let on = |isa| product(&Context::new(1, isa).unwrap().with_exact_products(true), shape, plus, shift, minus, &row);
    let found: Vec<_> = Isa::available().into_iter().map(on).collect();
    assert!(found.iter().all(|words| *words == found[0]), "{shape:?}");
    let tolerance = if bits * count <= 51 { 0.0 } else { 2f64.powi(-51) };
    assert!(largest_error(&found[0], &expected) <= tolerance, "{shape:?}");
}

fn largest_error(found: &[u64], expected: &[u64]) -> f64 {
    found.iter().zip(expected).map(|(a, b)| to_turns(a.wrapping_sub(*b)).abs()).fold(0.0, f64::max)
}

fn product(
    context: &Context,
    shape: Shape,
    plus: &[u64],
    shift: usize,
    minus: &[u64],
    row: impl Fn(usize) -> Vec<u64> + Sync,
) -> Vec<u64> {
    let Shape { size, inputs, columns, .. } = shape;
    let key = Matrices::new(context, shape, 1, |_, at, words| words.copy_from_slice(&row(at))).unwrap();
    let mut operands = Glwes::of_polynomials(size, inputs, 2).unwrap();
    for (operand, words) in [plus, minus].into_iter().enumerate() {
        for index in 0..inputs {
            glwe::update(operands.get_mut(operand), size, index, |j, _| to_turns(words[index * size + j]));
        }
    }
    let (mut output, mut words) = (Glwes::of_polynomials(size, columns, 1).unwrap(), vec![0; columns * size]);
    let (mut product, mut ahead) = (Product::new(&key).unwrap(), Prefetch::new(&key, 0, 1));
    product.decompose(Difference { plus: operands.get(0), shift, minus: operands.get(1) }, &mut ahead);
    product.multiply_into(key.get(0), output.get_mut(0), &mut ahead);
    glwe::to_words(output.get(0), size, &mut words);
    words
}

fn exact_product(shape: Shape, plus: &[u64], shift: usize, minus: &[u64], row: impl Fn(usize) -> Vec<u64>) -> Vec<u64> {
    let (size, gadget) = (shape.size, shape.gadget);
    let mut sum = vec![0u64; shape.columns * size];
    for input in 0..shape.inputs {
        let rows: Vec<_> = (0..gadget.levels).map(|level| row(input * gadget.levels + level)).collect();
        for j in 0..size {
            let from = (j + 2 * size - shift) % (2 * size);
            let rotated = plus[input * size + from % size].wrapping_mul(if from < size { 1 } else { u64::MAX });
            let mut rest = rotated.wrapping_sub(minus[input * size + j]);
            for (level, row) in rows.iter().enumerate() {
                let digit = (rest as i64 as f64 / gadget.weight(level) as f64).round_ties_even() as i64 as u64;
                rest = rest.wrapping_sub(digit.wrapping_mul(gadget.weight(level)));
                for (sum, key) in sum.chunks_mut(size).zip(row.chunks(size)) {
                    let (wrapped, straight) = sum.split_at_mut(j);
                    straight.iter_mut().zip(key).for_each(|(s, k)| *s = s.wrapping_add(k.wrapping_mul(digit)));
                    wrapped
                        .iter_mut()
                        .zip(&key[size - j..])
                        .for_each(|(s, k)| *s = s.wrapping_sub(k.wrapping_mul(digit)));
                }
            }
        }
    }
    sum
}
