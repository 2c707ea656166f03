//! Reads and writes the integers and byte strings that payloads are made of.

use byteorder::{ByteOrder, LittleEndian};

use super::{Flaw, require};

const ENDS_EARLY: Flaw = Flaw("a payload ends inside a field");

/// The part of a payload that has not been read yet.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Flaw> {
        self.0.split_off(..count).ok_or(ENDS_EARLY)
    }

    pub fn array<const SIZE: usize>(&mut self) -> Result<[u8; SIZE], Flaw> {
        self.bytes(SIZE)?.try_into().map_err(|_| ENDS_EARLY)
    }

    pub fn u8(&mut self) -> Result<u8, Flaw> {
        Ok(self.bytes(1)?[0])
    }

    pub fn u16(&mut self) -> Result<u16, Flaw> {
        self.bytes(2).map(LittleEndian::read_u16)
    }

    pub fn u32(&mut self) -> Result<u32, Flaw> {
        self.bytes(4).map(LittleEndian::read_u32)
    }

    pub fn u64(&mut self) -> Result<u64, Flaw> {
        self.bytes(8).map(LittleEndian::read_u64)
    }

    pub fn varint(&mut self) -> Result<u64, Flaw> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.u8()?;
            let part = u64::from(byte & 0x7f);
            require(part << shift >> shift == part, "a number exceeds 64 bits")?;
            value |= part << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Flaw("a number exceeds 64 bits"))
    }

    pub fn varint_up_to(&mut self, max: usize, otherwise: &'static str) -> Result<usize, Flaw> {
        usize::try_from(self.varint()?).ok().filter(|&value| value <= max).ok_or(Flaw(otherwise))
    }

    pub fn varint_u32(&mut self) -> Result<u32, Flaw> {
        u32::try_from(self.varint()?).map_err(|_| Flaw("a number exceeds 32 bits"))
    }

    pub fn signed_varint(&mut self) -> Result<i64, Flaw> {
        self.varint().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    /// Reads a varint length and then that many bytes.
    pub fn string(&mut self) -> Result<&'a [u8], Flaw> {
        let length = self.varint_up_to(self.0.len(), ENDS_EARLY.0)?;
        self.bytes(length)
    }

    pub fn until_nul(&mut self) -> Result<&'a [u8], Flaw> {
        let length = self.0.iter().position(|&byte| byte == 0).ok_or(ENDS_EARLY)?;
        Ok(&self.bytes(length + 1)?[..length])
    }

    pub fn finish(self) -> Result<(), Flaw> {
        require(self.0.is_empty(), "a payload has bytes left over")
    }
}

pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn put_signed_varint(out: &mut Vec<u8>, value: i64) {
    put_varint(out, (value << 1 ^ value >> 63) as u64);
}

pub(crate) fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_numbers_come_back() {
        for value in [0, 1, -1, 63, 64, -65, i64::MAX, i64::MIN] {
            let mut bytes = Vec::new();
            put_signed_varint(&mut bytes, value);
            assert_eq!(Fields(&bytes).signed_varint(), Ok(value));
        }
    }

    #[test]
    fn numbers_past_64_bits_are_refused() {
        assert_eq!(Fields(&[[0xff; 9].as_slice(), &[1]].concat()).varint(), Ok(u64::MAX));
        assert!(Fields(&[[0xff; 9].as_slice(), &[2]].concat()).varint().is_err());
        assert!(Fields(&[0x80; 11]).varint().is_err());
    }
}
