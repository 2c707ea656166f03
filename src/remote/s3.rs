//! Sets up the client of one bucket.

use std::io::ErrorKind;
use std::sync::Arc;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::path::Path;
use object_store::{RetryConfig, StaticCredentialProvider};
use warpack::Url;

use super::failure::Failure;
use super::settings::ClientSettings;
use super::transport::Transport;

/// Whether the variables hold a key, or name a token to exchange for one.
fn has_credentials(settings: &ClientSettings) -> bool {
    let has = |name: &str| settings.aws.contains_key(name);
    has("AWS_ACCESS_KEY_ID")
        || has("AWS_SECRET_ACCESS_KEY")
        || has("AWS_WEB_IDENTITY_TOKEN_FILE") && has("AWS_ROLE_ARN")
}

fn is_unsigned(settings: &ClientSettings) -> bool {
    !has_credentials(settings) && !settings.instance_role
}

pub fn bucket(name: &str, settings: &ClientSettings, transport: Transport) -> Result<AmazonS3, Failure> {
    let mut builder = AmazonS3Builder::new();
    for (variable, value) in &settings.aws {
        if let Ok(key) = variable.to_ascii_lowercase().parse::<AmazonS3ConfigKey>() {
            check_variable(variable, value)?;
            builder = builder.with_config(key, value);
        }
    }
    if settings.aws.contains_key("AWS_ACCESS_KEY_ID") != settings.aws.contains_key("AWS_SECRET_ACCESS_KEY") {
        let flaw = "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set";
        return Err(Failure::permanent(ErrorKind::InvalidInput, flaw));
    }
    if is_unsigned(settings) {
        // Without any credentials, the crate would ask the cloud's metadata address for some.
        let none = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
        builder = builder.with_skip_signature(true).with_credentials(Arc::new(StaticCredentialProvider::new(none)));
    }
    let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    let built = builder.with_bucket_name(name).with_http_connector(transport).with_retry(no_retries).build();
    built.map_err(Failure::of_store)
}

/// The crate puts these values into headers and URLs as they are.
fn check_variable(name: &str, value: &str) -> Result<(), Failure> {
    let is_url =
        || reqwest::Url::parse(value).is_ok_and(|url| url.scheme().starts_with("http") && url.username().is_empty());
    let flaw = match name {
        _ if name.contains("ENDPOINT_URL") && !is_url() => "must be a URL such as https://host:9000",
        "AWS_ACCESS_KEY_ID"
        | "AWS_SESSION_TOKEN"
        | "AWS_REGION"
        | "AWS_DEFAULT_REGION"
        | "AWS_ENDPOINT_URL"
        | "AWS_ENDPOINT_URL_S3"
            if !value.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'".contains(&byte)) =>
        {
            "holds a space, a quote or a character that is not ASCII"
        }
        _ => return Ok(()),
    };
    Err(Failure::permanent(ErrorKind::InvalidInput, format!("{name} {flaw}")))
}

/// The bucket and the key of `url`, or `None` if it is a web server's.
pub fn locate(url: &Url) -> Result<Option<(&str, Path)>, Failure> {
    let Some((bucket, key)) = url.bucket_and_key() else { return Ok(None) };
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    let flaw = match Path::parse(key) {
        _ if url.has_login() => "credentials belong in the AWS_* variables, not in the URL",
        _ if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) || !bucket.bytes().all(is_plain) => {
            "it does not start with a bucket's name"
        }
        _ if key.is_empty() || key.ends_with('/') => "it names a bucket or a folder, not an object",
        // The crate would drop a leading `/`, and so reach another object.
        Ok(path) if path.as_ref() == key => return Ok(Some((bucket, path))),
        _ => "its key has a control character, or an empty, `.` or `..` part",
    };
    Err(Failure::permanent(ErrorKind::InvalidInput, flaw))
}

/// Adds the likely cause to a refusal.
pub fn explain(mut failure: Failure, settings: &ClientSettings) -> Failure {
    if failure.kind == ErrorKind::PermissionDenied && is_unsigned(settings) {
        failure.message += "; AWS_ACCESS_KEY_ID is not set, so the request was unsigned";
    } else if failure.message.contains("AuthorizationHeaderMalformed") || failure.message.contains("redirect without") {
        failure.message += "; set AWS_REGION to the bucket's region";
    }
    failure
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This only builds clients, and sends nothing.
    #[test]
    fn without_the_option_no_variables_lead_to_a_metadata_address() {
        let container = ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/role");
        let identity = [("AWS_ROLE_ARN", "role"), ("AWS_WEB_IDENTITY_TOKEN_FILE", "token")];
        for (variables, provider) in [
            (&[][..], "StaticCredentialProvider"),
            (&[container], "StaticCredentialProvider"),
            (&[identity[0], ("AWS_SKIP_SIGNATURE", "false")], "StaticCredentialProvider"),
            (&[identity[0], identity[1], container], "WebIdentityProvider"),
        ] {
            let aws = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            let settings = ClientSettings { retries: 0, timeout: Default::default(), instance_role: false, aws };
            let bucket = bucket("b", &settings, Transport::new(&settings).unwrap()).unwrap();
            assert!(format!("{:?}", bucket.credentials()).contains(provider), "{variables:?}");
        }
    }
}
