//! Adds the flags that would help to the library's messages, which know nothing of the command line.

use warpack::{Notice, NoticeKind, Setting};

/// The advice to append to a message about `setting`.
pub fn remedy(setting: Option<Setting>) -> &'static str {
    match setting {
        Some(Setting::Device) => "; see `warpack devices`, or use --device cpu, which needs no OpenCL",
        Some(Setting::Threads) => "; see --threads",
        Some(Setting::Memory) => "; raise --memory",
        Some(Setting::DeviceMemory) => "; raise --device-memory",
        Some(Setting::StdinName) => "; see --stdin-name",
        Some(Setting::TempDir) => "; see --temp-dir",
        Some(Setting::BasePaths) => "; see --base",
        Some(Setting::Existing) => "; use --overwrite or --skip-existing",
        Some(Setting::MaxSize) => "; see --max-size",
        Some(Setting::PreserveAll) => "; use --preserve-all",
        Some(Setting::Passphrase) => "; use --passphrase-file, or a terminal",
        Some(Setting::Identity) => "; use --identity",
        _ => "",
    }
}

/// The advice to append to a notice.
pub fn advice_on(notice: &Notice) -> &'static str {
    match notice.kind {
        NoticeKind::NeedsRepair(_) | NoticeKind::Repairable(Some(_)) => "; see `warpack repair`",
        NoticeKind::OnlyFramesChecked | NoticeKind::StillDamaged => "; use --passphrase-file or --identity",
        _ => remedy(notice.setting()),
    }
}
