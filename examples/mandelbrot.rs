//! Draws the Mandelbrot set into a PNG file.
//!
//! `cargo run --release --example mandelbrot -- [FILE]`
//!
//! A row through the set costs many times as much as one near the edge. The loop evens that out
//! without being told.

use std::path::PathBuf;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result};
use poolworks::par;

const MAX_STEPS: u32 = 1000;

/// The colour of the point `re + im·i`: black inside the set, and brighter the later it escapes.
fn colour(re: f64, im: f64) -> [u8; 3] {
    let (mut x, mut y) = (0.0, 0.0);
    for step in 1..=MAX_STEPS {
        (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
        if x * x + y * y > 4.0 {
            let glow = (f64::from(step) / 80.0).min(1.0);
            return [glow.powf(1.5), glow, glow.sqrt()].map(|level| (level * 255.0) as u8);
        }
    }
    [0; 3]
}

fn render(width: usize, height: usize) -> Vec<[u8; 3]> {
    let scale = 3.5 / width as f64;
    let from_centre = |pixel, size| (pixel as f64 + 0.5 - size as f64 / 2.0) * scale;
    let mut pixels = vec![[0; 3]; width * height];
    let rows = par::enumerate(par::chunks_mut(&mut pixels, width));
    par::for_each(rows, |(y, row)| {
        for (x, pixel) in row.iter_mut().enumerate() {
            *pixel = colour(from_centre(x, width) - 0.7, from_centre(y, height));
        }
    });
    pixels
}

fn encode(pixels: &[[u8; 3]], width: usize) -> Result<Vec<u8>> {
    let (mut file, height) = (Vec::new(), pixels.len() / width);
    let mut encoder = png::Encoder::new(&mut file, width.try_into()?, height.try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    Ok(file)
}

fn main() -> Result<()> {
    let (width, height) = (1680, 1200);
    let path = PathBuf::from(env::args_os().nth(1).unwrap_or("mandelbrot.png".into()));
    let start = Instant::now();
    let pixels = render(width, height);
    let (time, threads) = (start.elapsed(), poolworks::current_parallelism());
    fs::write(&path, encode(&pixels, width)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    println!(
        "{}: {width} x {height} pixels, drawn in {time:.0?} with parallelism {threads}",
        path.display()
    );
    Ok(())
}

#[test]
fn the_file_holds_a_symmetric_picture_with_a_black_centre() -> Result<()> {
    let (width, height) = (70, 50);
    let file = encode(&render(width, height), width)?;
    let mut bytes = vec![0; width * height * 3];
    let mut reader = png::Decoder::new(std::io::Cursor::new(file)).read_info()?;
    reader.next_frame(&mut bytes)?;
    let rows = Vec::from_iter(bytes.chunks(width * 3));
    assert!(rows.iter().eq(rows.iter().rev()));
    assert_eq!(rows[25][40 * 3..][..3], [0; 3]);
    assert_ne!(rows[0][..3], [0; 3]);
    Ok(())
}
