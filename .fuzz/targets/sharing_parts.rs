#![no_main]

warpack_fuzz::target!(warpack::fuzzing::read_sharing_part, warpack::fuzzing::valid_sharing_part);
