//! Converts a time of day in the local time zone.
#![allow(unsafe_code)]

/// The seconds since 1970 at a local year, month, day, hour, minute and second. Months and days count from 1.
pub(crate) fn seconds_at([year, month, day, hour, minute, second]: [i32; 6]) -> i64 {
    // SAFETY: zeroes are a valid `tm`.
    let mut time: libc::tm = unsafe { std::mem::zeroed() };
    (time.tm_year, time.tm_mon, time.tm_mday) = (year - 1900, month - 1, day);
    (time.tm_hour, time.tm_min, time.tm_sec) = (hour, minute, second);
    // A negative value lets the zone's rules decide whether it is summer time.
    time.tm_isdst = -1;
    // SAFETY: the pointer is valid.
    unsafe { libc::mktime(&mut time) }
}
