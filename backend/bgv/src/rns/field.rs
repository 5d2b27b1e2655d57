//! Exact arithmetic modulo a prime below 2^50, on vectors of doubles.
//!
//! A fused multiply-add gives the error of a rounded product, so a product is reduced in six operations (van der
//! Hoeven, Lecerf and Quintin, "Modular SIMD arithmetic in Mathemagix"). Between the load and the store, residues are
//! signed and not fully reduced. The comments bound them in multiples of the prime q.
//!
//! Those operations each wait for the one before, and a processor does not look far enough ahead to fill the gaps. So
//! each function takes U vectors, and does one operation on all of them before the next.

use bytemuck::{Pod, Zeroable, cast};
use lathe_core::Simd;

/// Adding this rounds a number of at most 2^51 to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// Makes an array as `from_fn` does, but is always inlined.
#[inline(always)]
pub fn lockstep<T: Pod, const U: usize>(make: impl Fn(usize) -> T) -> [T; U] {
    let mut made = <[T; U]>::zeroed();
    for i in 0..U {
        made[i] = make(i);
    }
    made
}

/// Evaluates an expression for each index of an array of vectors.
macro_rules! each {
    ($i:ident => $value:expr) => {
        lockstep::<_, U>(
            #[inline(always)]
            |$i| $value,
        )
    };
}

/// Writes a loop of at most four turns out. The compiler would keep a long body as a loop, and its arrays in memory.
macro_rules! unrolled {
    (for $i:ident in $count:expr => $body:block) => {
        const { assert!($count <= 4) };
        unrolled!($i, $count, $body, 0 1 2 3);
    };
    ($i:ident, $count:expr, $body:block, $($turn:literal)*) => {$(
        if const { $turn < $count } {
            let $i: usize = $turn;
            $body
        }
    )*};
}
pub(super) use unrolled;

#[derive(Clone, Copy)]
pub struct Field<S: Simd<W>, const W: usize> {
    simd: S,
    prime: u64,
    q: S::V,
    reciprocal: S::V,
    rounder: S::V,
    /// The products of a word below 2^50 and a residue that a [`Chain`] takes. It takes half as many again if the
    /// residues are centred.
    pub chained: usize,
    anchor: S::V,
}

impl<S: Simd<W>, const W: usize> Field<S, W> {
    /// For a prime of b bits, 2^k products add up to under 2^(50 + b + k), which keeps the anchor within its binade.
    /// Each loses at most 2^(b + k - 2) to rounding, and k is chosen so that they lose at most 2^52 together.
    #[inline(always)]
    pub fn new(simd: S, prime: u64) -> Self {
        let (q, bits) = (prime as f64, prime.ilog2() + 1);
        let k = ((54 - bits) / 2).min(4);
        Self {
            simd,
            prime,
            q: simd.splat(q),
            reciprocal: simd.splat(1.0 / q),
            rounder: simd.splat(ROUNDER),
            chained: 1 << k,
            anchor: simd.splat((1u64 << (bits + k)) as f64 * (ROUNDER / 2.0)),
        }
    }

    /// Takes off the nearest multiple of q, for a quotient of at most 2^51.
    #[inline(always)]
    pub fn reduce<const U: usize>(self, a: [S::V; U]) -> [S::V; U] {
        let shifted = each!(i => self.simd.mul_add(a[i], self.reciprocal, self.rounder));
        let quotient = each!(i => self.simd.sub(shifted[i], self.rounder));
        each!(i => self.simd.neg_mul_add(quotient[i], self.q, a[i]))
    }

    /// For |ab| of at most 2^51 q. The result is within q/2 + |ab| / 2^52.
    #[inline(always)]
    pub fn mul<const U: usize>(self, a: [S::V; U], b: [S::V; U]) -> [S::V; U] {
        let s = self.simd;
        // A twiddle's ratio to q is known early, so the quotient does not wait for the product.
        let shifted = each!(i => s.mul_add(a[i], s.mul(b[i], self.reciprocal), self.rounder));
        let high = each!(i => s.mul(a[i], b[i]));
        let low = each!(i => s.mul_sub(a[i], b[i], high[i]));
        let quotient = each!(i => s.sub(shifted[i], self.rounder));
        let rest = each!(i => s.neg_mul_add(quotient[i], self.q, high[i]));
        each!(i => s.add(rest[i], low[i]))
    }

    #[inline(always)]
    pub fn load<const U: usize>(self, words: [[u64; W]; U]) -> [S::V; U] {
        each!(i => self.simd.sub(cast(words[i].map(|word| word | ROUNDER.to_bits())), self.rounder))
    }

    /// Of numbers above -q and below q.
    #[inline(always)]
    pub fn store<const U: usize>(self, a: [S::V; U]) -> [[u64; W]; U] {
        let words: [[u64; W]; U] = each!(i => cast(self.simd.add(a[i], self.rounder)));
        each!(i => lockstep(|lane| {
            let word = words[i][lane].wrapping_sub(ROUNDER.to_bits());
            word.wrapping_add(self.prime & (word as i64 >> 63) as u64)
        }))
    }

    /// The log R steps of a transform. Twiddle m + i splits or merges part i of the stage that has m parts.
    #[inline(always)]
    pub fn steps<const R: usize, const U: usize, const FORWARD: bool>(
        self,
        mut x: [[S::V; U]; R],
        twiddle: [[S::V; U]; R],
    ) -> [[S::V; U]; R] {
        unrolled!(for step in R.ilog2() => {
            x = self.step::<R, U, FORWARD>(x, step, twiddle);
        });
        x
    }

    /// One of those steps.
    ///
    /// Forward, it is a stage of Cooley and Tukey. With R = 4 all values stay within 2.2q, and from those R = 8
    /// multiplies nothing above 3.8q. Backward, it is one of Gentleman and Sande, and values come and go within q.
    #[inline(always)]
    pub fn step<const R: usize, const U: usize, const FORWARD: bool>(
        self,
        mut x: [[S::V; U]; R],
        step: usize,
        twiddle: [[S::V; U]; R],
    ) -> [[S::V; U]; R] {
        let stage = if FORWARD { step } else { R.ilog2() as usize - 1 - step };
        let half = R >> (stage + 1);
        if FORWARD && step == 0 {
            x[0] = self.reduce(x[0]);
        }
        unrolled!(for pair in R / 2 => {
            let (low, twiddle) = (pair / half * 2 * half + pair % half, twiddle[(1 << stage) + pair / half]);
            if FORWARD {
                (x[low], x[low + half]) = self.butterfly(x[low], self.mul(x[low + half], twiddle));
            } else {
                let (sum, difference) = self.butterfly(x[low], x[low + half]);
                x[low + half] = self.mul(difference, twiddle);
                x[low] = if step == 0 && R > 2 { sum } else { self.reduce(sum) };
            }
        });
        x
    }

    #[inline(always)]
    fn butterfly<const U: usize>(self, a: [S::V; U], b: [S::V; U]) -> ([S::V; U], [S::V; U]) {
        (each!(i => self.simd.add(a[i], b[i])), each!(i => self.simd.sub(a[i], b[i])))
    }

    /// Begins to add products to sums that are within q/2.
    #[inline(always)]
    pub fn chain<const U: usize>(self, sums: [S::V; U]) -> Chain<S, W, U> {
        Chain { field: self, high: [self.anchor; U], low: sums }
    }
}

/// Sums of a few products, of which only the total is reduced. The products are added to a large anchor, and what each
/// of those additions rounds away is added up apart.
pub struct Chain<S: Simd<W>, const W: usize, const U: usize> {
    field: Field<S, W>,
    high: [S::V; U],
    low: [S::V; U],
}

impl<S: Simd<W>, const W: usize, const U: usize> Chain<S, W, U> {
    #[inline(always)]
    pub fn add(&mut self, a: [S::V; U], b: [S::V; U]) {
        let s = self.field.simd;
        for i in 0..U {
            let next = s.mul_add(a[i], b[i], self.high[i]);
            self.low[i] = s.add(self.low[i], s.mul_add(a[i], b[i], s.sub(self.high[i], next)));
            self.high[i] = next;
        }
    }

    /// The sums, within q/2.
    #[inline(always)]
    pub fn total(self) -> [S::V; U] {
        let (field, s) = (self.field, self.field.simd);
        let high = each!(i => s.sub(self.high[i], field.anchor));
        let quotient = each!(i => s.mul(high[i], field.reciprocal));
        let quotient = each!(i => s.round(quotient[i]));
        let rest = each!(i => s.neg_mul_add(quotient[i], field.q, high[i]));
        field.reduce(each!(i => s.add(self.low[i], rest[i])))
    }
}
