//! Builds archives from the spec alone, so that tests can make ones that `create` never would.

#[derive(Clone, Copy)]
pub enum Member<'a> {
    File(&'a str, &'a str),
    Directory(&'a str),
    Link(&'a str, &'a str),
    /// Its size, and how many entries before it its first name is.
    HardLink(&'a str, usize, usize),
}

impl Member<'_> {
    fn path(&self) -> &str {
        match self {
            Self::File(path, _) | Self::Directory(path) | Self::Link(path, _) | Self::HardLink(path, ..) => path,
        }
    }
}

/// An archive of one group of entries, with everything stored.
#[derive(Default)]
pub struct Forgery<'a> {
    pub members: &'a [Member<'a>],
    /// What the index claims, if not the truth.
    pub indexed: Option<&'a [Member<'a>]>,
    pub later_version: bool,
    pub required_features: u32,
    /// The kind of a frame put right after the header.
    pub extra_frame: Option<u8>,
    pub wrong_original_crc: bool,
    pub denies_repeats: bool,
}

pub fn archive_of(members: &[Member]) -> Vec<u8> {
    Forgery { members, ..Forgery::default() }.build()
}

impl Forgery<'_> {
    pub fn build(&self) -> Vec<u8> {
        let fields = [1 + u32::from(self.later_version), self.required_features, 4096, u32::from(!self.denies_repeats)]
            .map(u32::to_le_bytes)
            .concat();
        let mut out = [b"\x89WPK\r\n\x1a\n", &fields[..]].concat();
        out.extend(crc32fast::hash(&out).to_le_bytes());
        if let Some(kind) = self.extra_frame {
            put_frame(&mut out, kind, b"from a later release");
        }
        put_frame(&mut out, 1, &entries_payload(self.members));
        let contents =
            self.members.iter().map(|member| if let Member::File(_, content) = member { *content } else { "" });
        let data: String = contents.collect();
        let mut block = [&[0; 8][..], &stored(data.as_bytes())].concat();
        block[12] ^= u8::from(self.wrong_original_crc);
        block.splice(19..19, crc32fast::hash(&block[..19]).to_le_bytes());
        let block_offset = (!data.is_empty()).then(|| put_frame(&mut out, 2, &block));

        let indexed = self.indexed.unwrap_or(self.members);
        let index_offset = put_frame(&mut out, 4, &entries_payload(indexed));
        let keys = || indexed.iter().map(|member| member.path().replace('/', "\0"));
        let mut directory = varints(&[1, index_offset, 0, 0]);
        directory.extend([keys().min(), keys().max()].into_iter().flat_map(|key| string(&key.unwrap())));
        directory.extend(match block_offset {
            None => vec![0],
            Some(offset) => {
                let page = stored(&varints(&[1, offset, 0, data.len()]));
                varints(&[1, put_frame(&mut out, 5, &page), 0])
            }
        });
        let directory_offset = put_frame(&mut out, 6, &directory);
        let numbers = [out.len() + 80, index_offset, directory_offset, indexed.len(), data.len()];
        put_frame(&mut out, 7, &[fields, numbers.map(|number| (number as u64).to_le_bytes()).concat()].concat());
        out
    }
}

fn entries_payload(members: &[Member]) -> Vec<u8> {
    let mut table = varints(&[members.len()]);
    let mut column = |cell: &dyn Fn(&Member) -> Vec<u8>| table.extend(members.iter().flat_map(cell));
    column(&|member| match member {
        Member::File(..) | Member::HardLink(..) => vec![8],
        Member::Directory(_) => vec![1],
        Member::Link(..) => vec![10],
    });
    column(&|_| vec![0]);
    column(&|member| [member.path().as_bytes(), &[0]].concat());
    column(&|_| varints(&[0o755]));
    // No owners are listed, none is used, and all times are 0.
    table.extend(vec![0; 1 + 3 * members.len()]);
    let mut column = |cell: &dyn Fn(&Member) -> Vec<u8>| table.extend(members.iter().flat_map(cell));
    column(&|member| match *member {
        Member::File(_, content) => varints(&[content.len()]),
        Member::HardLink(_, size, _) => varints(&[size]),
        _ => vec![],
    });
    column(&|member| match *member {
        Member::Link(_, target) => [vec![1], string(target), vec![0]].concat(),
        Member::HardLink(_, _, distance) => varints(&[3, 1, distance, 0]),
        _ => vec![0],
    });
    [&[0; 16][..], &stored(&table)].concat()
}

/// The kind and the bytes of each frame of a sound archive.
pub fn frames_of(archive: &[u8]) -> Vec<(u8, std::ops::Range<usize>)> {
    let frame_at = |offset: usize| {
        let head = archive.get(offset..offset + 24)?;
        Some((head[3], offset..offset + 24 + u32::from_le_bytes(head[4..8].try_into().unwrap()) as usize))
    };
    std::iter::successors(frame_at(28), |(_, bytes)| frame_at(bytes.end)).collect()
}

/// Gives each frame the offset and the CRCs that it should have, going by the sizes in the frame headers.
pub fn fix_crcs(archive: &mut [u8]) {
    let crc = crc32fast::hash(&archive[..24]);
    archive[24..28].copy_from_slice(&crc.to_le_bytes());
    for (_, frame) in frames_of(archive) {
        let end = frame.end.min(archive.len());
        let (head, payload) = archive[frame.start..end].split_at_mut(24);
        head[8..16].copy_from_slice(&(frame.start as u64).to_le_bytes());
        head[16..20].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        let crc = crc32fast::hash(&head[..20]);
        head[20..].copy_from_slice(&crc.to_le_bytes());
    }
}

fn stored(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes()[..], &crc32fast::hash(bytes).to_le_bytes(), &[0; 3], bytes].concat()
}

/// Returns the frame's offset.
fn put_frame(out: &mut Vec<u8>, kind: u8, payload: &[u8]) -> usize {
    let offset = out.len();
    out.extend([0xf7, b'w', b'f', kind]);
    out.extend((payload.len() as u32).to_le_bytes());
    out.extend((offset as u64).to_le_bytes());
    out.extend(crc32fast::hash(payload).to_le_bytes());
    out.extend(crc32fast::hash(&out[offset..]).to_le_bytes());
    out.extend(payload);
    offset
}

fn varints(values: &[usize]) -> Vec<u8> {
    let groups = |value: usize| std::iter::successors(Some(value), |rest| (*rest > 127).then_some(rest >> 7));
    values.iter().flat_map(|&value| groups(value).map(|rest| rest as u8 & 127 | u8::from(rest > 127) << 7)).collect()
}

fn string(text: &str) -> Vec<u8> {
    [varints(&[text.len()]), text.into()].concat()
}
