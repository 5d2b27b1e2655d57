//! Each bootstrap, on each instruction set, against the plain table. The keys are small and NOT secure.

use lathe_core::*;

const SMALL: usize = 60;

struct Setup {
    context: Context,
    ring: Ring,
    small: SecretKey,
    large: SecretKey,
    bootstrap: BootstrapKey,
}

fn noise() -> Noise {
    Noise::new(NoiseShape::Gaussian, -60.0).unwrap()
}

fn gadget(base_log: usize, levels: usize) -> Gadget {
    Gadget::new(base_log, levels).unwrap()
}

fn key(context: &Context, spec: KeySpec, from: &SecretKey, to: &SecretKey) -> Key {
    spec.expand(context, &spec.generate(context, from, to, noise()).unwrap()).unwrap()
}

fn setups() -> impl Iterator<Item = Setup> {
    setups_for(Method::Classic, false)
}

fn setups_for(method: Method, seeded: bool) -> impl Iterator<Item = Setup> {
    Isa::available().into_iter().flat_map(move |isa| {
        [(3, 256), (1, 1024)].map(|(rank, size)| {
            let (context, ring) = (Context::new(2, isa).unwrap(), Ring::new(rank, size).unwrap());
            let (small, large) =
                (SecretKey::generate_for(method, SMALL).unwrap(), SecretKey::generate(rank * size).unwrap());
            let spec = KeySpec::Bootstrap { from: SMALL, ring, gadget: gadget(13, 3), method, seeded };
            let Key::Bootstrap(bootstrap) = key(&context, spec, &small, &large) else { unreachable!() };
            Setup { context, ring, small, large, bootstrap }
        })
    })
}

fn encode(value: u64, modulus: u64) -> u64 {
    ((u128::from(value) << 64) / u128::from(modulus)) as u64
}

impl Setup {
    fn encrypt(&self, key: &SecretKey, values: impl IntoIterator<Item = u64>, modulus: u64) -> Vec<u64> {
        let messages: Vec<_> = values.into_iter().map(|value| encode(value, modulus)).collect();
        key.encrypt(&self.context, &messages, noise()).unwrap().expand(&self.context, key.dimension()).unwrap()
    }

    fn decrypt(&self, key: &SecretKey, words: &[u64], modulus: u64) -> Vec<u64> {
        let phases = key.phases(&self.context, &Lwes::new(key.dimension(), &[words]).unwrap()).unwrap();
        phases
            .iter()
            .map(|&phase| ((u128::from(phase) * u128::from(modulus) + (1 << 63)) >> 64) as u64 % modulus)
            .collect()
    }

    /// Bootstraps every point of the torus that the boxes are centred on, with the first set of tables.
    fn sweep(&self, rounding: Rounding, tables: Tables) -> Vec<u64> {
        let points = 2 * rounding.boxes;
        let inputs = self.encrypt(&self.small, 0..points as u64, points as u64);
        let inputs = Lwes::new(SMALL, &[&inputs]).unwrap();
        let outputs = self.bootstrap.bootstrap(&self.context, &inputs, rounding, tables, &vec![0; points]).unwrap();
        self.decrypt(&self.large, &outputs, 256)
    }
}

/// What `Setup::sweep` should give.
fn negacyclic(tables: &[Vec<u64>]) -> Vec<u64> {
    let half = (0..tables[0].len()).flat_map(|at| tables.iter().map(move |table| table[at]));
    half.clone().chain(half.map(|value| (256 - value) % 256)).collect()
}

fn table(boxes: usize, salt: u64) -> Vec<u64> {
    (0..boxes as u64).map(|x| (x * x * 7 + x * salt + 3) % 251).collect()
}

#[test]
fn classic_extended_and_interleaved_rotations_read_their_tables() {
    let plain = Rounding::plain(8, true);
    let cases = [
        (plain, 1),
        (Rounding::plain(7, false), 1),
        (Rounding { boxes: 2, stride: 4, ..plain }, 3),
        (Rounding { boxes: 16, extension: 2, ..plain }, 1),
        (Rounding { boxes: 29, extension: 8, companion: 2, ..plain }, 1),
    ];
    for setup in setups() {
        for (rounding, count) in cases {
            let tables: Vec<_> = (0..count).map(|salt| table(rounding.boxes, salt)).collect();
            let entries: Vec<_> = tables.concat().iter().map(|&value| encode(value, 256)).collect();
            let found = setup.sweep(rounding, Tables::Plain { entries: &entries, tables: count as usize });
            assert_eq!(found, negacyclic(&tables), "{rounding:?}");
        }
    }
}

#[test]
fn multi_value_bootstraps_read_every_table() {
    for (setup, boxes) in setups().zip([8, 5].into_iter().cycle()) {
        let tables: Vec<_> = (0..3).map(|salt| table(boxes, salt)).collect();
        let step =
            |t: &[u64], at: usize| t[at] as i64 - if at == 0 { -(t[boxes - 1] as i64) } else { t[at - 1] as i64 };
        let steps: Vec<_> = tables.iter().flat_map(|t| (0..boxes).map(|at| step(t, at))).collect();
        let found = setup.sweep(
            Rounding::plain(boxes, true),
            Tables::Steps { steps: &steps, tables: 3, unit: 1 << 55, extract: false },
        );
        assert_eq!(found, negacyclic(&tables));
    }
}

#[test]
fn packed_ciphertexts_are_a_table() {
    for setup in setups() {
        let spec = KeySpec::Packing { ring: setup.ring, gadget: gadget(20, 1), boxes: 8 };
        let Key::Packing(packing) = key(&setup.context, spec, &setup.large, &setup.large) else { unreachable!() };
        let entries = setup.encrypt(&setup.large, table(8, 1), 256);
        let words = packing.pack(&setup.context, &Lwes::new(setup.ring.dimension(), &[&entries]).unwrap()).unwrap();
        assert_eq!(
            setup.sweep(Rounding::plain(8, true), Tables::Encrypted { words: &words }),
            negacyclic(&[table(8, 1)])
        );
    }
}

fn trace_key(setup: &Setup) -> TraceKey {
    let spec = KeySpec::Trace { ring: setup.ring, gadget: gadget(9, 5) };
    let Key::Trace(trace) = key(&setup.context, spec, &setup.large, &setup.large) else { unreachable!() };
    trace
}

#[test]
fn traces_pack_tables_that_an_rgsw_bootstrap_reads() {
    for (setup, boxes) in setups().zip([8, 1, 2].into_iter().cycle()) {
        let (context, tables, points) = (&setup.context, [table(boxes, 1), table(boxes, 2)], 2 * boxes as u64);
        let entries = setup.encrypt(&setup.large, tables.concat(), 256);
        let entries = Lwes::new(setup.ring.dimension(), &[&entries]).unwrap();
        let words = trace_key(&setup).pack(context, &entries, boxes, true).unwrap().repeat(2 * boxes);
        let inputs = setup.encrypt(&setup.small, 0..points, points);
        let (inputs, rounding) = (Lwes::new(SMALL, &[&inputs]).unwrap(), Rounding::plain(boxes, true));
        let found = setup.bootstrap.rgsw_bootstrap(context, &inputs, rounding, gadget(6, 4), &words).unwrap();
        assert_eq!(setup.decrypt(&setup.large, &found, 256), negacyclic(&tables));
        assert!(setup.bootstrap.rgsw_bootstrap(context, &inputs, rounding, gadget(6, 4), &words[1..]).is_err());
    }
}

#[test]
fn tensor_products_multiply_residues() {
    for (setup, modulus) in setups().zip([16, 23].into_iter().cycle()) {
        let (trace, factors) = (trace_key(&setup), setup.encrypt(&setup.large, 0..7, modulus));
        let factors = Lwes::new(setup.ring.dimension(), &[&factors]).unwrap();
        let pairs: Vec<u32> = (0..49).flat_map(|at| [at / 7, at % 7]).collect();
        let found = trace.tensor_products(&setup.context, &factors, &pairs, &[modulus; 49]).unwrap();
        let expected: Vec<u64> = (0..49).map(|at| at / 7 * (at % 7) % modulus).collect();
        assert_eq!(setup.decrypt(&setup.large, &found, modulus), expected);
        assert!(trace.tensor_products(&setup.context, &factors, &[0, 7], &[modulus]).is_err());
        assert!(trace.tensor_products(&setup.context, &factors, &[0, 1], &[0]).is_err());
    }
}

#[test]
fn both_circuit_bootstraps_select_from_a_large_table() {
    let entries: Vec<u16> = table(1 << 12, 5).iter().map(|&value| value as u16).collect();
    for setup in setups() {
        let (context, ring, gadget) = (&setup.context, setup.ring, gadget(16, 2));
        for spec in [KeySpec::Functional { ring, gadget }, KeySpec::Trace { ring, gadget: self::gadget(11, 4) }] {
            let key = key(context, spec, &setup.large, &setup.large);
            let conversion = match &key {
                Key::Functional(key) => Conversion::Classic(key),
                Key::Trace(key) => Conversion::Refined(key),
                _ => unreachable!(),
            };
            let bits = setup.encrypt(&setup.small, [0, 1], 2);
            let bits = Lwes::new(SMALL, &[&bits]).unwrap();
            let selectors =
                setup.bootstrap.circuit_bootstrap(context, &bits, true, self::gadget(5, 5), conversion).unwrap();
            for index in [0u32, 1, 0x9a5, 0x65a, 0xfff] {
                let spelled: Vec<_> = (0..12).map(|place| index >> place & 1).collect();
                let found =
                    selectors.look_up(context, &[&spelled, &spelled[..3]], &[&entries, &entries[..8]], &[1 << 56; 2]);
                let expected = [index, index % 8].map(|at| u64::from(entries[at as usize]));
                assert_eq!(setup.decrypt(&setup.large, &found.unwrap(), 256), expected, "{spec:?}");
            }
        }
    }
}

#[test]
fn threads_and_batches_never_change_a_bit() {
    let setup = setups().next().unwrap();
    let (context, ring) = (&setup.context, setup.ring);
    let spec = KeySpec::Trace { ring, gadget: gadget(11, 4) };
    let Key::Trace(trace) = key(context, spec, &setup.large, &setup.large) else { unreachable!() };
    let (words, entries) = (setup.encrypt(&setup.small, (0..40).map(|x| x % 2), 2), table(8, 1));
    let inputs = Lwes::new(SMALL, &[&words]).unwrap();
    let wide: Vec<u16> = table(1 << 16, 5).iter().map(|&value| value as u16).collect();
    let index = 0xb6a5u32;
    let run = |threads: usize, batch: usize| {
        let (context, mut words) = (&Context::new(threads, context.isa()).unwrap(), Vec::new());
        for rounding in [Rounding::plain(8, true), Rounding { extension: 4, companion: 1, ..Rounding::plain(8, true) }]
        {
            for rows in Vec::from_iter(0..40).chunks(batch) {
                let (inputs, tables) = (inputs.select(rows).unwrap(), Tables::Plain { entries: &entries, tables: 1 });
                words.extend(
                    setup.bootstrap.bootstrap(context, &inputs, rounding, tables, &vec![0; rows.len()]).unwrap(),
                );
            }
        }
        let (bits, conversion) = (inputs.select(&[0, 1]).unwrap(), Conversion::Refined(&trace));
        let selectors = setup.bootstrap.circuit_bootstrap(context, &bits, true, gadget(5, 5), conversion).unwrap();
        let spelled: Vec<_> = (0..16).map(|place| index >> place & 1).collect();
        let found = selectors.look_up(context, &[&spelled], &[&wide], &[encode(1, 251)]).unwrap();
        assert_eq!(setup.decrypt(&setup.large, &found, 251), [u64::from(wide[index as usize])]);
        [words, found].concat()
    };
    let alone = run(1, 1);
    assert!(run(1, 40) == alone && run(3, 17) == alone);
}

#[test]
fn key_switches_keep_the_message() {
    for (setup, narrow) in setups().zip([true, false, false].into_iter().cycle()) {
        let gadget = if narrow { gadget(8, 4) } else { gadget(16, 4) };
        let spec = KeySpec::KeySwitch {
            from: setup.ring.dimension(),
            to: SMALL,
            gadget,
            degree: 1,
            narrow,
            shared: false,
            seeded: false,
        };
        let Key::KeySwitch(switch) = key(&setup.context, spec, &setup.large, &setup.small) else { unreachable!() };
        let inputs = setup.encrypt(&setup.large, 0..100, 256);
        let outputs = switch.switch(&setup.context, &Lwes::new(setup.ring.dimension(), &[&inputs]).unwrap()).unwrap();
        assert_eq!(setup.decrypt(&setup.small, &outputs, 256), (0..100).collect::<Vec<_>>());
    }
}

#[test]
fn a_key_switch_by_ring_products_keeps_the_messages() {
    let setup = setups().next().unwrap();
    let large = SecretKey::generate(203).unwrap();
    let words = setup.encrypt(&large, 0..70, 128);
    let spec = |to, gadget, degree, narrow| KeySpec::KeySwitch {
        from: 203,
        to,
        gadget,
        degree,
        narrow,
        shared: false,
        seeded: false,
    };
    for (method, degree, narrow) in
        [(Method::Classic, 16, true), (Method::Classic, 64, false), (Method::Automorphisms, 32, true)]
    {
        let small = SecretKey::generate_for(method, 128).unwrap();
        let Key::KeySwitch(switch) = key(&setup.context, spec(128, gadget(4, 6), degree, narrow), &large, &small)
        else {
            unreachable!()
        };
        let outputs = switch.switch(&setup.context, &Lwes::new(203, &[&words]).unwrap()).unwrap();
        assert_eq!(setup.decrypt(&small, &outputs, 128), Vec::from_iter(0..70));
    }
    for (to, base_log, degree) in [(128, 4, 0), (128, 4, 8), (96, 4, 48), (144, 4, 32), (128, 6, 16)] {
        assert!(spec(to, gadget(base_log, 4), degree, true).stored_words().is_err());
    }
}

#[test]
fn arguments_that_do_not_fit_are_errors() {
    let setup = setups().next().unwrap();
    let (context, words) = (&setup.context, setup.encrypt(&setup.small, [0], 2));
    let inputs = Lwes::new(SMALL, &[&words]).unwrap();
    let run = |inputs: &Lwes, rounding, entries: &[u64], choice| {
        setup.bootstrap.bootstrap(context, inputs, rounding, Tables::Plain { entries, tables: 1 }, &[choice])
    };
    let plain = Rounding::plain(2, true);
    assert!(run(&inputs, plain, &[0, 0], 0).is_ok());
    assert!(run(&inputs, plain, &[0, 0], 1).is_err());
    assert!(run(&inputs, plain, &[0, 0, 0], 0).is_err());
    assert!(run(&inputs, Rounding { extension: 3, ..plain }, &[0, 0], 0).is_err());
    assert!(run(&inputs, Rounding::plain(4096, true), &[0; 4096], 0).is_err());
    assert!(run(&Lwes::new(3, &[&[0; 4]]).unwrap(), plain, &[0, 0], 0).is_err());
    let matrix = SparseMatrix { starts: &[0, 1], columns: &[1], weights: &[1], constants: &[0] };
    assert!(linear_map(context, &matrix, &inputs).is_err());
    let spec = KeySpec::Trace { ring: setup.ring, gadget: gadget(8, 2) };
    assert!(spec.expand(context, &Seeded { seed: [0; 32].into(), bodies: vec![0; 256].into() }).is_err());
    context.cancel();
    assert!(matches!(run(&inputs, plain, &[0, 0], 0), Err(Error::Cancelled)));
}

fn methods() -> impl Iterator<Item = (Method, bool)> {
    let expanded = (2..=6).map(Method::Blocks).chain((2..=4).map(Method::Unfolded)).chain([Method::Automorphisms]);
    expanded.map(|method| (method, false)).chain([(Method::Classic, true)])
}

#[test]
fn every_method_reads_its_tables() {
    let plain = Rounding::plain(4, true);
    for (method, seeded) in methods() {
        for setup in setups_for(method, seeded) {
            let extended =
                [(2, 0), (4, 3), (8, 2)].map(|(extension, companion)| Rounding { extension, companion, ..plain });
            for rounding in [plain, Rounding { boxes: 1, stride: 2, ..plain }].into_iter().chain(extended) {
                let tables: Vec<_> = (0..rounding.stride as u64).map(|salt| table(rounding.boxes, salt)).collect();
                let entries: Vec<_> = tables.concat().iter().map(|&value| encode(value, 256)).collect();
                let given = Tables::Plain { entries: &entries, tables: tables.len() };
                if rounding.extension == 1 || matches!(method, Method::Blocks(_) | Method::Unfolded(_)) {
                    assert_eq!(setup.sweep(rounding, given), negacyclic(&tables), "{method:?}, {rounding:?}");
                } else {
                    let none = Lwes::new(SMALL, &[]).unwrap();
                    assert!(setup.bootstrap.bootstrap(&setup.context, &none, rounding, given, &[]).is_err());
                }
            }
        }
    }
}

#[test]
fn an_unfolded_key_refuses_too_wide_an_extension() {
    let setup = setups_for(Method::Unfolded(2), false).next().unwrap();
    let (none, tables) = (Lwes::new(SMALL, &[]).unwrap(), Tables::Plain { entries: &[0; 4], tables: 1 });
    let rounding = Rounding { extension: 16, ..Rounding::plain(4, true) };
    let error = setup.bootstrap.bootstrap(&setup.context, &none, rounding, tables, &[]).unwrap_err();
    assert!(error.to_string().contains("an extension of at most 8, not 16"));
}

#[test]
fn threads_batches_and_shared_sums_change_no_bit_of_any_method() {
    let entries: Vec<_> = (0..12).map(|value| encode(value * 7, 256)).collect();
    let extended = [(Method::Unfolded(2), 2), (Method::Unfolded(3), 8)].map(|(method, slots)| ((method, false), slots));
    for ((method, seeded), extension) in methods().map(|each| (each, 1)).chain(extended) {
        let setup = setups_for(method, seeded).next().unwrap();
        let inputs = setup.encrypt(&setup.small, 0..2, 8);
        let rounding = Rounding { extension, ..Rounding::plain(4, true) };
        let run = |threads, rows: &[u32], choices: &[u32]| {
            let context = Context::new(threads, setup.context.isa()).unwrap();
            let inputs = Lwes::new(SMALL, &[&inputs]).unwrap().select(rows).unwrap();
            let tables = Tables::Plain { entries: &entries, tables: 1 };
            setup.bootstrap.bootstrap(&context, &inputs, rounding, tables, choices).unwrap()
        };
        let (rows, choices) = ([0, 0, 0, 1], [0, 1, 2, 1]);
        let alone: Vec<_> = (0..4).flat_map(|at| run(1, &rows[at..=at], &choices[at..=at])).collect();
        for threads in [1, 2, 5] {
            assert_eq!(run(threads, &rows, &choices), alone, "{method:?} on {threads} threads");
        }
    }
}

#[test]
fn compact_and_seeded_key_switches_keep_the_message() {
    let setup = setups_for(Method::Blocks(3), false).next().unwrap();
    let large = setup.small.lengthened(203).unwrap();
    let words = setup.encrypt(&large, 0..70, 128);
    let spec = |seeded| KeySpec::KeySwitch {
        from: 203,
        to: SMALL,
        gadget: gadget(8, 4),
        degree: 1,
        narrow: false,
        shared: true,
        seeded,
    };
    let stored = spec(false).generate(&setup.context, &large, &setup.small, noise()).unwrap();
    assert_eq!(stored.bodies.len(), (203 - SMALL) * 4);
    let [held, seeded] = [false, true].map(|seeded| {
        let Ok(Key::KeySwitch(key)) = spec(seeded).expand(&setup.context, &stored) else { unreachable!() };
        key.switch(&setup.context, &Lwes::new(203, &[&words]).unwrap()).unwrap()
    });
    assert_eq!(held, seeded);
    assert_eq!(setup.decrypt(&setup.small, &held, 128), Vec::from_iter(0..70));
    let unrelated = SecretKey::generate(203).unwrap();
    assert!(spec(false).generate(&setup.context, &unrelated, &setup.small, noise()).is_err());
}

#[test]
fn secret_keys_are_uniform_among_those_of_their_method() {
    for (method, width, patterns) in
        [(Method::Blocks(3), 3, 4), (Method::Blocks(6), 6, 7), (Method::Automorphisms, 1, 3)]
    {
        let bytes: Vec<_> = SecretKey::generate_for(method, 120_000).unwrap().bytes().collect();
        let mut counts = std::collections::HashMap::new();
        bytes.chunks(width).for_each(|block| *counts.entry(block).or_insert(0.0) += 1.0);
        let expected = (bytes.len() / width / patterns) as f64;
        assert_eq!(counts.len(), patterns);
        assert!(counts.values().all(|count: &f64| (count - expected).abs() < 6.0 * expected.sqrt()));
    }
}
