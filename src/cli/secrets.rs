//! Keeps the secrets of URLs out of messages. The library does that for archives, but a URL may stand in any argument.

use std::env;

use warpack::{Url, escaped};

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
