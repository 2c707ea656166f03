#![no_main]

warpack_fuzz::target!(warpack::fuzzing::read_archive, warpack::fuzzing::valid_archive);
