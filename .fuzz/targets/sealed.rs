#![no_main]

warpack_fuzz::target!(warpack::fuzzing::read_sealed_archive, warpack::fuzzing::valid_sealed_archive);
