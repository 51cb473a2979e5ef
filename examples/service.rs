//! A small HTTP server on loopback, run by the pool set in `configs/service.yaml`.
//!
//! It reads requests on an IO pool, counts primes on a fork-join pool, serves `/metrics`, and follows
//! its configuration file. By default it sends itself a short load, shows how quickly small requests
//! are answered while a large one uses every core, and exits.
//!
//! ```sh
//! cargo run --release --example service
//! cargo run --release --example service -- --serve --port 8080
//! curl localhost:8080/primes/1000000 localhost:8080/metrics
//! ```

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use poolworks::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const CLIENTS: usize = 8;
const REQUESTS_EACH: usize = 50;
const LARGEST_LIMIT: u32 = 10_000_000;
const MAX_HEAD_BYTES: u64 = 8192;
const TIMEOUT: Duration = Duration::from_secs(10);

/// A small HTTP server on loopback, run by a pool set.
#[derive(Parser)]
struct Options {
    /// Keep serving, instead of running a short load and exiting
    #[arg(long)]
    serve: bool,
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// The pool-set file. It needs a pool `network` and a fork-join pool `compute`
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../configs/service.yaml"))]
    config: PathBuf,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let pools = PoolSet::builder(PoolSetConfig::from_path(&options.config)?)
        .on_report(|report| eprintln!("{report}"))
        .build()?;
    pools.watch(&options.config)?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))?;
    let address = listener.local_addr()?;
    println!("listening on http://{address}: /primes/N and /metrics");
    let server = Server {
        network: pools.executor("network")?,
        compute: pools.fork_join("compute")?,
        pools: pools.handle(),
    };
    if options.serve {
        server.accept(listener);
    } else {
        thread::spawn(move || server.accept(listener));
        run_load(address)?;
        show_sharing(address)?;
    }
    println!("shut down: {}", pools.close(TIMEOUT));
    Ok(())
}

#[derive(Clone)]
struct Server {
    network: ExecutorHandle,
    compute: ForkJoinHandle,
    pools: PoolSetHandle,
}

impl Server {
    fn accept(&self, listener: TcpListener) {
        for stream in listener.incoming().flatten() {
            // One reference stays here, to answer with if the pool refuses the task.
            let stream = Arc::new(stream);
            let (server, connection) = (self.clone(), stream.clone());
            let task = move || {
                server
                    .answer(&connection)
                    .unwrap_or_else(|error| eprintln!("connection lost: {error}"))
            };
            if self.network.task().name("request").execute(task).is_err() {
                let _ = respond(&stream, "503 Service Unavailable", "too busy\n");
            }
        }
    }

    /// Runs on the IO pool, where waiting for a slow client costs no core.
    fn answer(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let mut head = BufReader::new(stream.take(MAX_HEAD_BYTES)).lines();
        let request = head.next().transpose()?.unwrap_or_default();
        while head
            .next()
            .transpose()?
            .is_some_and(|header| !header.is_empty())
        {}

        let path = request
            .strip_prefix("GET ")
            .and_then(|rest| rest.split(' ').next())
            .unwrap_or_default();
        match path.strip_prefix("/primes/").map(str::parse) {
            Some(Ok(limit @ ..=LARGEST_LIMIT)) => {
                let count = self.compute.invoke(|| count_primes(0..limit));
                respond(stream, "200 OK", &format!("{count}\n"))
            }
            Some(_) => respond(
                stream,
                "400 Bad Request",
                &format!("N must be a number up to {LARGEST_LIMIT}\n"),
            ),
            None if path == "/metrics" => respond(stream, "200 OK", &self.pools.prometheus_text()),
            None => respond(
                stream,
                "404 Not Found",
                "try GET /primes/1000 or /metrics\n",
            ),
        }
    }
}

fn respond(mut stream: &TcpStream, status: &str, body: &str) -> io::Result<()> {
    let headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    let response = format!(
        "HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(response.as_bytes())
}

fn count_primes(range: Range<u32>) -> usize {
    if range.len() <= 1000 {
        return range
            .filter(|&n| n >= 2 && (2..=n.isqrt()).all(|factor| n % factor != 0))
            .count();
    }
    let middle = range.start.midpoint(range.end);
    let (low, high) = poolworks::join(
        || count_primes(range.start..middle),
        || count_primes(middle..range.end),
    );
    low + high
}

fn run_load(address: SocketAddr) -> Result<()> {
    let start = Instant::now();
    let clients = Executors::new_fixed_thread_pool(CLIENTS);
    let request = |_| clients.submit(move || get(address, "/primes/20000"));
    let answers: Vec<_> = (0..CLIENTS * REQUESTS_EACH).map(request).collect();
    for answer in answers {
        assert_eq!(answer?.join()??, "2262\n");
    }
    println!(
        "{} requests from {CLIENTS} clients in {:.2?}",
        CLIENTS * REQUESTS_EACH,
        start.elapsed()
    );

    let shown = [
        "executor_completed",
        "executor_pool_size",
        "executor_steals",
        "executor_cpu_seconds",
    ];
    for line in get(address, "/metrics")?.lines() {
        if shown.iter().any(|name| line.starts_with(name)) && !line.ends_with(" 0") {
            println!("  {line}");
        }
    }
    Ok(())
}

/// The large request is split over every thread of `compute`, and makes way for each small one.
fn show_sharing(address: SocketAddr) -> Result<()> {
    println!(
        "small requests alone: {}",
        time_small_requests(address, |sent| sent == 100)?
    );

    let large = thread::spawn(move || timed(address, "/primes/1000000"));
    let beside = time_small_requests(address, |_| large.is_finished())?;
    let took = large.join().expect("the client does not panic")?;
    println!("beside one that took {took:.0?}: {beside}");
    Ok(())
}

/// Sends one small request after another until `is_enough`, and describes their latency.
fn time_small_requests(address: SocketAddr, is_enough: impl Fn(usize) -> bool) -> Result<String> {
    let mut times = Vec::new();
    while times.is_empty() || !is_enough(times.len()) {
        times.push(timed(address, "/primes/100")?);
        thread::sleep(Duration::from_millis(1));
    }
    times.sort();
    let count = times.len();
    let (median, worst) = (times[count / 2], times[count - 1]);
    Ok(format!("median {median:.1?}, worst {worst:.1?} of {count}"))
}

fn timed(address: SocketAddr, path: &str) -> Result<Duration> {
    let start = Instant::now();
    get(address, path)?;
    Ok(start.elapsed())
}

fn get(address: SocketAddr, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes())?;
    match io::read_to_string(stream)?.split_once("\r\n\r\n") {
        Some((head, body)) if head.starts_with("HTTP/1.1 200") => Ok(body.to_owned()),
        other => Err(format!("GET {path} failed: {other:?}").into()),
    }
}
