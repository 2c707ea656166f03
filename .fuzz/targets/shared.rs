#![no_main]

warpack_fuzz::target!(warpack::fuzzing::read_shared_archive, warpack::fuzzing::valid_shared_archive);
