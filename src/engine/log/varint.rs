//! LEB128 integers, with zigzag encoding for signed ones, and little-endian floats.

#[inline]
pub fn put_varint(out: &mut Vec<u8>, number: u64) {
    if number >= 1 << 28 {
        return put_long_varint(out, number);
    }
    // The lengths of measurements vary at random, so they are written with no branch.
    let spread = number & 0x7f
        | (number << 1) & 0x7f00
        | (number << 2) & 0x7f_0000
        | (number << 3) & 0x7f00_0000;
    let continuation_count = (spread | 1).ilog2() / 8;
    let end = out.len() + continuation_count as usize + 1;
    let continuation_bits = 0x80_8080 >> (24 - 8 * continuation_count);
    out.extend_from_slice(&(spread as u32 | continuation_bits).to_le_bytes());
    out.truncate(end);
}

fn put_long_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_varint(out, (number << 1 ^ number >> 63) as u64);
}

#[inline]
pub fn put_float(out: &mut Vec<u8>, number: f64) {
    out.extend_from_slice(&number.to_le_bytes());
}

#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for index in 0..10 {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
pub fn take_signed(bytes: &mut &[u8]) -> Option<i64> {
    take_varint(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

#[inline]
pub fn take_float(bytes: &mut &[u8]) -> Option<f64> {
    Some(f64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
}
