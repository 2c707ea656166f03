//! Cuts large writes into small ones. Linux caches a large write in one contiguous run of free memory. A virtual
//! machine gives such runs back to its host, and faulting them in again can take far longer than the write.

use std::io;
use std::os::unix::fs::FileExt;

/// The size of one write. With much smaller ones, the cost of the system calls would dominate.
const STEP: u64 = 128 << 10;

/// Writes `bytes` in parts that end at multiples of `STEP`, so that they line up with the page cache's runs.
pub(crate) fn write_at(file: &impl FileExt, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        let (part, rest) = bytes.split_at(bytes.len().min((STEP - offset % STEP) as usize));
        file.write_all_at(part, offset)?;
        (bytes, offset) = (rest, offset + part.len() as u64);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::testing::Shape;

    /// A file that records its writes, and reports a full disk from 1 MiB on.
    #[derive(Default)]
    struct Log(RefCell<Vec<(u64, Vec<u8>)>>);

    impl FileExt for Log {
        fn read_at(&self, _: &mut [u8], _: u64) -> io::Result<usize> {
            Err(io::ErrorKind::Unsupported.into())
        }

        fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
            self.0.borrow_mut().push((offset, bytes.to_vec()));
            if offset < 1 << 20 { Ok(bytes.len()) } else { Err(io::ErrorKind::StorageFull.into()) }
        }
    }

    #[test]
    fn writes_are_aligned_and_hold_every_byte() {
        let (log, bytes) = (Log::default(), Shape::Random.bytes(200_000, 1));
        write_at(&log, &bytes, 131_000).unwrap();
        let expected = [(131_000, 0..72), (131_072, 72..131_144), (262_144, 131_144..200_000)];
        assert!(log.0.into_inner() == expected.map(|(offset, part)| (offset, bytes[part].to_vec())));
    }

    #[test]
    fn the_first_failure_ends_the_write() {
        let log = Log::default();
        assert_eq!(write_at(&log, &vec![1; 2 << 20], 0).unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(log.0.into_inner().len(), 9);
    }
}
