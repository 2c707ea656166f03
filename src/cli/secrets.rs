//! Keeps the secrets of URLs out of messages. The library does that for archives, but a URL may stand in any argument.

use std::env;
use std::io::{self, Write};
use std::process;

use clap::Parser;
use warpack::{Url, escaped};

use super::arguments::Arguments;

/// Replaces each URL among the arguments with its harmless part.
pub fn without_secrets(mut message: String) -> String {
    if !message.contains("://") {
        return message;
    }
    for argument in env::args_os() {
        let argument = argument.to_string_lossy();
        let value =
            argument.split_once('=').filter(|_| argument.starts_with('-')).map_or(&*argument, |(_, value)| value);
        if let Some(url) = Url::parse(value).filter(|url| url.expose() != url.to_string()) {
            let shown = escaped(url.to_string().as_ref()).to_string();
            message = message.replace(&escaped(value.as_ref()).to_string(), &shown).replace(value, &shown);
        }
    }
    message
}

pub fn parse_arguments() -> Arguments {
    Arguments::try_parse().unwrap_or_else(|error| {
        let message = without_secrets(error.to_string());
        if message == error.to_string() {
            error.exit();
        }
        // With standard error closed there is nobody to tell.
        let _ = io::stderr().write_all(message.as_bytes());
        process::exit(error.exit_code())
    })
}
