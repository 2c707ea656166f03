#![no_main]

warpack_fuzz::target!(warpack::fuzzing::repair_archive, warpack::fuzzing::valid_parity_archive);
