//! An HTTP proxy on loopback that counts requests, delays them and spoils them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests came before it.
    pub number: usize,
    /// The method and the target.
    pub line: String,
    /// The value of the header `Range`, after `bytes=`.
    pub range: String,
    pub is_conditional: bool,
    /// How many requests were being served when it came.
    pub others: usize,
}

impl Request {
    /// The offsets that are asked for, in an object of this size.
    pub fn offsets(&self, size: usize) -> std::ops::Range<usize> {
        match self.range.split_once('-').unwrap() {
            ("", count) => size.saturating_sub(count.parse().unwrap())..size,
            (first, last) => first.parse().unwrap()..last.parse::<usize>().unwrap() + 1,
        }
    }

    pub fn completes_upload(&self) -> bool {
        self.line.starts_with("POST") && self.line.contains("uploadId")
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    Delay(Duration),
    Status(u16),
    /// The server gets the request, but only this much of the reply comes before the connection closes.
    CutAfter(u64),
    /// The same, but the connection stays open.
    StallAfter(u64),
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<(Vec<Request>, usize)>>,
}

impl Proxy {
    pub fn start(server_port: u16, decide: impl Fn(&Request) -> Fault + Send + Sync + 'static) -> Self {
        let (listener, decide) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(decide));
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, decide) = (Arc::clone(&state), Arc::clone(&decide));
                thread::spawn(move || serve(client, server_port, &state, &*decide).ok());
            }
        });
        proxy
    }

    /// Returns the requests so far, and starts counting afresh.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().0)
    }
}

fn serve(
    client: TcpStream,
    server_port: u16,
    state: &Mutex<(Vec<Request>, usize)>,
    decide: &dyn Fn(&Request) -> Fault,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let head = Vec::from_iter((&mut client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
    client.read_exact(&mut body)?;
    let (line, range) = (head.first().ok_or(io::ErrorKind::UnexpectedEof)?.clone(), header("range: bytes=").into());
    let is_conditional = head.iter().any(|line| line.starts_with("if-"));
    let request = {
        let (requests, busy) = &mut *state.lock().unwrap();
        requests.push(Request { number: requests.len(), line, range, is_conditional, others: *busy });
        *busy += 1;
        requests[requests.len() - 1].clone()
    };
    let fault = decide(&request);
    if let Fault::Delay(time) = fault {
        thread::sleep(time);
    }
    state.lock().unwrap().1 -= 1;
    if let Fault::Status(status) = fault {
        return write!(client.get_mut(), "HTTP/1.1 {status} Fault\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    }
    let mut server = TcpStream::connect(("127.0.0.1", server_port))?;
    server.write_all(&[head.join("\r\n").as_bytes(), b"\r\nConnection: close\r\n\r\n", &body].concat())?;
    let (mut reply, mut passed) = (BufReader::new(server), u64::MAX);
    reply.fill_buf()?;
    if let Fault::CutAfter(size) | Fault::StallAfter(size) = fault {
        passed = size;
    }
    io::copy(&mut reply.take(passed), client.get_mut())?;
    if let Fault::StallAfter(_) = fault {
        io::copy(&mut client, &mut io::sink())?;
    }
    Ok(())
}
