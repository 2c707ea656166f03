//! Starts a real S3 server and a real web server on loopback. They are shared, and end with the test program.

pub mod proxy;

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::common::{Run, Sandbox, eventually, lacks};

pub const KEY_ID: &str = "warpack";
pub const SECRET: &str = "secret-of-the-tests";

const NGINX_CONFIG: &str = "
    daemon off; master_process off; pid nginx.pid; error_log stderr crit;
    events {}
    http {
        access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
        server {
            listen 127.0.0.1:PLAIN; listen 127.0.0.1:SECURE ssl; ssl_certificate server.pem; ssl_certificate_key server.key;
            location / { root web; }
            location /no-ranges/ { alias web/; max_ranges 0; }
            location /any/ { try_files /nginx.conf =404; root .; }
            location /no-length/ { alias web/; max_ranges 0; ssi on; ssi_types *; chunked_transfer_encoding off; }
            location ~ ^/moved/(.*) { return 302 http://127.0.0.1:PLAIN/$1; }
            location /signed/ { alias web/; if ($arg_token != hunter2) { return 403; } }
        }
    }";

const START: &str = "
    mkdir -p s3/bucket web
    key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    openssl req -x509 $key -subj /CN=authority -keyout authority.key -out authority.pem
    openssl req -x509 $key -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
    MINIO_UPDATE=off MINIO_BROWSER=off minio server --quiet --config-dir config --address 127.0.0.1:$S3_PORT s3 &
    PATH=$PATH:/usr/sbin nginx -p $PWD -e stderr -c nginx.conf &
    read; kill $(jobs -p); wait; rm -r $PWD";

pub struct Servers {
    pub s3_port: u16,
    pub web_port: u16,
    pub secure_port: u16,
    pub directory: PathBuf,
    /// Its standard input closes when this program ends.
    _keeper: Child,
}

static SERVERS: LazyLock<Servers> = LazyLock::new(|| {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [s3_port, web_port, secure_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
    let directory = tempfile::tempdir().unwrap().keep();
    let config = NGINX_CONFIG.replace("PLAIN", &web_port.to_string()).replace("SECURE", &secure_port.to_string());
    std::fs::write(directory.join("nginx.conf"), config).unwrap();
    let mut keeper = Command::new("bash");
    keeper.args(["-c", START]).current_dir(&directory).env("S3_PORT", s3_port.to_string());
    keeper.env("MINIO_ROOT_USER", KEY_ID).env("MINIO_ROOT_PASSWORD", SECRET);
    let _keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| [s3_port, web_port].iter().all(|&port| TcpStream::connect(("127.0.0.1", port)).is_ok()));
    let ready = format!("curl --noproxy '*' -sf http://127.0.0.1:{s3_port}/minio/health/cluster");
    eventually(|| Sandbox::new().shell(&ready).status == 0);
    Servers { s3_port, web_port, secure_port, directory, _keeper }
});

/// A sandbox with a folder of its own on each server.
pub struct Online {
    pub sandbox: Sandbox,
    pub servers: &'static Servers,
    pub folder: String,
}

impl Online {
    /// The sandbox has the sample tree `t`, and what is put into its directory `web` is served.
    pub fn new(large_size: usize) -> Option<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        if lacks("minio, nginx, curl and openssl", "PATH=$PATH:/usr/sbin; hash minio nginx curl openssl") {
            return None;
        }
        let (sandbox, folder) = (Sandbox::with_sample(large_size), format!("test-{}", COUNT.fetch_add(1, Relaxed)));
        std::fs::create_dir(sandbox.path("web")).unwrap();
        std::os::unix::fs::symlink(sandbox.path("web"), SERVERS.directory.join("web").join(&folder)).unwrap();
        Some(Self { sandbox, servers: &SERVERS, folder })
    }

    /// Runs a script in which `$S3` and `$WEB` are the URLs of the folders, and `s3 NAME ARGUMENTS` is curl on an object.
    #[must_use]
    pub fn shell(&self, script: &str) -> Run {
        self.sandbox.shell(&self.script(self.servers.s3_port, self.servers.web_port, script))
    }

    /// Like `shell`, but warpack reaches the proxy's server through that.
    #[must_use]
    pub fn shell_behind(&self, proxy: &proxy::Proxy, script: &str) -> Run {
        self.sandbox.shell(&self.script(proxy.port, proxy.port, script))
    }

    /// No variable of the caller's may send a request to another address.
    fn script(&self, s3_port: u16, web_port: u16, script: &str) -> String {
        let (folder, bucket) = (&self.folder, format!("http://127.0.0.1:{}/bucket", self.servers.s3_port));
        format!(
            "unset ${{!AWS_@}} {{http,https,all}}_proxy {{HTTP,HTTPS,ALL}}_PROXY
            export AWS_ENDPOINT_URL=http://127.0.0.1:{s3_port} AWS_ACCESS_KEY_ID={KEY_ID} AWS_SECRET_ACCESS_KEY={SECRET}
            S3=s3://bucket/{folder} WEB=http://127.0.0.1:{web_port}/{folder} FOLDER={folder}
            signed() {{ curl -sSf --aws-sigv4 aws:amz:us-east-1:s3 -u {KEY_ID}:{SECRET} -H x-amz-content-sha256:UNSIGNED-PAYLOAD \"$@\"; }}
            s3() {{ signed {bucket}/{folder}/\"$@\"; }}
            uploads() {{ signed \"{bucket}?prefix={folder}%2F$1&uploads=\"; }}
            {script}"
        )
    }

    pub fn open_uploads(&self, name: &str) -> usize {
        self.shell(&format!("uploads {name}")).text().matches("<UploadId>").count()
    }
}
