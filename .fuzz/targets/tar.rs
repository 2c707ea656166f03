#![no_main]

warpack_fuzz::target!(warpack::fuzzing::read_tar, warpack::fuzzing::valid_tar);
