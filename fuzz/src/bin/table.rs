//! A byte each for the model, the dialect and the size of the pieces, and then a table.

#![no_main]

use beliefd::wire::{Decimal, Dialect};
use beliefd_fuzz::{EXAMPLES, LATER, answer, example, fresh, head, seed};

const TABLE: &str = "sep=;\nA title\n# a comment\nKey;Time;Load;door;oil;fault;end\n;;%;;°C;;\n\
    a;2023-11-14 19:35;1.234,5;\"open\";'60 °C;no;\nb;1699990300;NA;shut;1,234;yes;1699990400\n\
    \nTotal;;3;;;;\nkey;time;request;weight\na;11/14/2023 7:36 PM;ok;3\n";

fn seeds() {
    for (index, example) in (0..).zip(&*EXAMPLES) {
        if let Some(table) = head(&example.path.with_extension("csv")) {
            seed("table", &[&[index, 0, 6], &table]);
        }
        if example.network.id("request").is_some() {
            let plain = TABLE.strip_prefix("sep=;\n").unwrap().replace(',', ".");
            for table in [TABLE.into(), plain.replace(';', ","), plain.replace(';', "\t")] {
                seed("table", &[&[index, 0, 6], table.as_bytes()]);
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(init: seeds(), |input: &[u8]| {
    let [model, dialect, size, ref table @ ..] = *input else { return };
    let dialect = Dialect {
        separator: [None, Some(b','), Some(b';'), Some(b'\t')][usize::from(dialect % 4)],
        decimal: [None, Some(Decimal::Point), Some(Decimal::Comma)][usize::from(dialect / 4 % 3)],
    };
    let [whole, in_pieces] = [usize::MAX, usize::from(size) + 1].map(|size| {
        let mut service = fresh(&example(model).network, LATER);
        String::from_utf8(answer(&mut service, table, Some(dialect), size)).unwrap()
    });
    assert_eq!(whole, in_pieces);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    beliefd_fuzz::mutate::text(data, size, most, seed)
});
