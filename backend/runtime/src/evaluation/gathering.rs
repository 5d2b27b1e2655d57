//! Gathers a program's inputs from earlier results, fresh ciphertexts and plain values.

use indexmap::IndexMap;

use crate::ciphertexts::{Ciphertext, extract};
use crate::client::assumptions;
use crate::error::listed;
use crate::format::Tensor;
use crate::machine::product;
use crate::plain::{Plain, Values};
use crate::program::{Port, Secret, capacity, glwe_words};
use crate::{Ciphertexts, Client, KeyId, Machine, Result, invalid, require};

/// An input that is given by its name.
#[derive(Clone)]
pub enum Named {
    /// The value of a public input, in every case of the run.
    Plain(Plain),
    /// A secret input: the ciphertext of that name, or else the only one, or the one that has the input's name.
    Encrypted(Box<Ciphertexts>, Option<String>),
}

impl Client {
    /// Joins `shares` of the inputs, which may come from several parties, with the values that are `named`, which win.
    ///
    /// For a reusable program, a share may hold results. Each goes to the input of its name, or if there is one of them
    /// and one input is left, to that.
    pub fn gather(
        &self,
        machine: &Machine,
        key_id: KeyId,
        shares: Vec<Ciphertexts>,
        named: &IndexMap<String, Named>,
    ) -> Result<Ciphertexts> {
        let ports = &self.ports.inputs;
        let mut all = Ciphertexts::new(key_id, IndexMap::new(), Values::new(), None);
        for mut share in shares {
            self.join_cases(&mut all, &mut share)?;
            for (name, each) in share.encrypted {
                require!(
                    !all.encrypted.contains_key(&name),
                    "input {name} is in two of the ciphertexts given; give each input only once"
                );
                all.encrypted.insert(name, each);
            }
            for (name, array) in share.public {
                let agrees = all.public.get(&name).is_none_or(|earlier| *earlier == array);
                require!(agrees, "the ciphertexts given have different values for the public input {name}");
                all.public.insert(name, array);
            }
        }
        if self.ports.reuse.is_some() {
            let left: Vec<_> = ports.keys().filter(|name| !named.contains_key(*name)).collect();
            if let ([name], 1) = (&left[..], all.encrypted.len())
                && !all.encrypted.keys().any(|it| ports.contains_key(it))
            {
                all.encrypted = all.encrypted.into_values().map(|each| ((*name).clone(), each)).collect();
            }
            all.encrypted.retain(|name, _| ports.contains_key(name));
        }
        for (name, value) in named {
            let Some(declared) = self.inputs().get(name) else {
                return Err(invalid!("unknown input '{name}': the inputs are {}", listed(self.inputs().keys())));
            };
            match (value, declared.secret) {
                (Named::Plain(value), false) => {
                    let case = self.checked_case(machine, &[(name.clone(), value.clone())].into(), true)?;
                    all.public.extend(self.run_of(machine, &[case])?);
                }
                (Named::Encrypted(share, chosen), true) => {
                    let mut share = Ciphertexts::clone(share);
                    self.join_cases(&mut all, &mut share)?;
                    let held = &share.encrypted;
                    let chosen = chosen.as_ref().or(held.keys().next().filter(|_| held.len() == 1)).unwrap_or(name);
                    let fault = || {
                        invalid!("the ciphertexts have no value named '{chosen}'; they hold {}", listed(held.keys()))
                    };
                    all.encrypted.insert(name.clone(), held.get(chosen).ok_or_else(fault)?.clone());
                }
                (_, true) => return Err(invalid!("input {name} is secret, so it must be given as ciphertexts")),
                (_, false) => return Err(invalid!("input {name} is public, so it must be given as a plain value")),
            }
        }
        for (name, each) in all.encrypted.iter_mut().filter(|_| self.ports.reuse.is_some()) {
            self.resize(machine, name, each)?;
        }
        Ok(all)
    }

    /// Takes one ciphertext out of a share. It stays bound to the inputs that its assumptions were checked with.
    pub fn taken(&self, mut share: Ciphertexts, name: &str) -> Ciphertexts {
        assumptions::bind(self, &mut share);
        share.encrypted.retain(|held, _| held == name);
        Ciphertexts::new(share.key_id, share.encrypted, Values::new(), share.cases)
    }

    /// Checks a share's keys, binds it to its assumptions, and counts its cases. One alone goes with any number.
    fn join_cases(&self, all: &mut Ciphertexts, share: &mut Ciphertexts) -> Result<()> {
        share.held(self, all.key_id)?;
        assumptions::bind(self, share);
        let (Some(count), batch) = (share.cases, self.batch()) else { return Ok(()) };
        require!(count <= batch, "the ciphertexts hold {count} cases, and a run of this program has {batch}");
        let other = all.cases.unwrap_or(count);
        require!(
            count == other,
            "the ciphertexts given hold different numbers of cases: {} and {}",
            count.min(other),
            count.max(other)
        );
        all.cases = (batch > 1).then_some(count);
        Ok(())
    }

    /// Gives a result as many digits as its port, if they differ only by leading zeros.
    fn resize(&self, machine: &Machine, name: &str, each: &mut Ciphertext) -> Result<()> {
        let (own, port) = (&each.port, &self.ports.inputs[name]);
        let (have, want) = (&own.layout, &port.layout);
        let is_reusable = each.is_result() && each.reusable_noise.is_some() && each.secret == Secret::Large(0);
        let one_encoding = own.encodings.iter().chain(&port.encodings).all(|it| *it == port.encodings[0]);
        if !is_reusable || have == want || !have.moduli.is_empty() || !want.moduli.is_empty() || !one_encoding {
            return Ok(());
        }
        let top = have.radices.len().min(want.radices.len()) - 1;
        let room = &capacity(&have.radices[..top]) * &have.radices[top].min(want.radices[top]).into();
        if have.offset != want.offset || have.radices[..top] != want.radices[..top] || &own.high - &have.offset >= room
        {
            return Ok(());
        }
        let rows = self.whole_rows(machine, name, each)?;
        let (width, places) = (rows.shape()[1], want.radices.len());
        machine.require_memory(format_args!("the ciphertexts of {name}"), product([16, own.size(), places, width]))?;
        let mut words = lathe_core::zeros(&[own.size(), places, width])?;
        for (resized, element) in words.chunks_mut(places * width).zip(rows.chunks(have.radices.len() * width)) {
            resized[..(top + 1) * width].copy_from_slice(&element[..(top + 1) * width]);
        }
        each.port = Port { layout: want.clone(), encodings: port.encodings.clone(), ..own.clone() };
        (each.rows, each.compressed) = (Some(Tensor::from_rows(words, width)), None);
        each.port.check()
    }

    /// The whole LWE ciphertexts of an input or a result in digits, in whatever form it is, unless it has a packing.
    pub fn whole_rows(&self, machine: &Machine, name: &str, each: &Ciphertext) -> Result<Tensor<u64, 2>> {
        if each.rows.is_some() {
            return each.whole_rows(self, name).cloned();
        }
        let fault = || invalid!("the ciphertext of {name} was not made with these keys");
        let secret = self.keys.secrets.get(&each.secret).filter(|_| each.port.packing.is_none()).ok_or_else(fault)?;
        let (count, width, mut words) = (each.port.rows(), secret.dimension() + 1, Vec::new());
        machine.require_memory(format_args!("the ciphertexts of {name}"), product([16, count, width as u64]))?;
        if let Some(seeded) = &each.seeded {
            words = seeded.kernel().expand(&machine.context, secret.dimension())?;
        } else if let Some(glwes) = each.coefficients.as_ref().map(|it| &it.glwes) {
            require!(glwes.len() as u64 == glwe_words(count, secret.rank, secret.size), "{}", fault());
            words = extract(machine, glwes, secret, &(0..count as u32).collect::<Vec<_>>(), 1)?;
        } else {
            self.each_tile(machine, name, each, |rows| {
                words.extend(rows);
                Ok(())
            })?;
        }
        Ok(Tensor::from_rows(words, width))
    }
}
