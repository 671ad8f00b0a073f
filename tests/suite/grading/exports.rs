//! The way back to the course platform.

use serde_json::{Value, json};

use super::intake::downloaded;
use super::{Class, RIGHT, RUBRIC, TEST, WRONG};
use crate::support::{Bench, text};

fn filled(bench: &Bench, gradebook: &[u8], flags: &[&str]) -> (Vec<u8>, String) {
    std::fs::write(bench.path().join("book.csv"), gradebook).unwrap();
    let output = bench.call(&[&["export", "--gradebook", "book.csv"], flags].concat());
    (output.stdout, text(&output.stderr))
}

#[test]
fn a_canvas_gradebook_gets_the_settled_scores_and_lists_the_rest() {
    let files = [
        ("onestudent_101_1_hw.py", RIGHT),
        ("twostudent_102_2_hw.py", WRONG),
        ("threestudent_LATE_103_3_hw.py", RIGHT),
        ("gone_999_4_hw.py", RIGHT),
    ];
    let bench = Bench::new();
    bench.run(downloaded(&files).path(), &[]);
    let book = |most: &str, [one, two]: [&str; 2]| {
        format!(
            "\u{feff}Student,ID,SIS User ID,SIS Login ID,Section,HW 30 (7),HW 3 (8)\r\n    Points Possible,,,,,9,{most}\r\n\
             \"One, Student\",101,102,one,A,5,{one}\r\n\"Two, Student\",102,x,two,A,,{two}\r\n\"Three, Student\",103,y,three,A,,\r\n\"Four, Student\",104,z,four,A,,\r\n"
        )
    };
    let (bytes, said) = filled(&bench, book("4", [""; 2]).as_bytes(), &["--column", "hw3"]);
    assert_eq!(text(&bytes), book("4", ["4", "0"]));
    assert!(
        ["left as they were:\n  threestudent (103)", "one row:\n  gone (999)", "no submission:\n  Four, Student"]
            .iter()
            .all(|list| said.contains(list)),
        "{said}"
    );
    let as_numbers = |book: String| book.replace(",101,", ",101.0,");
    assert_eq!(
        text(&filled(&bench, as_numbers(book("4", [""; 2])).as_bytes(), &["--column", "hw3"]).0),
        as_numbers(book("4", ["4", "0"]))
    );
    assert!(filled(&bench, book("4", [""; 2]).as_bytes(), &[]).1.contains("--column"));
    let (bytes, said) =
        filled(&bench, book("4", ["3", "EX"]).replace("Four, Student", "Gone,").as_bytes(), &["--column", "HW 3"]);
    assert!(
        text(&bytes).contains("A,5,4\r") && text(&bytes).contains(",EX\r") && text(&bytes).ends_with("four,A,,\r\n")
    );
    assert!(said.contains("Replaced:\n  onestudent (101): 3"), "{said}");
    assert!(
        filled(&bench, book("10", [""; 2]).as_bytes(), &["--column", "HW 3"]).1.contains("out of 10 in the gradebook")
    );
    assert_eq!(
        text(&filled(&bench, book("10", [""; 2]).as_bytes(), &["--column", "HW 3", "--scale"]).0),
        book("10", ["10", "0"])
    );
}

#[test]
fn other_gradebooks_come_back_in_their_own_form() {
    let students = [("Student One_11_assignsubmission_file", RIGHT)];
    let bench = Bench::new();
    bench.run(Class::of(&[RUBRIC, TEST], &students).path(), &[]);
    let books = [
        "ID;Vollständiger Name;Status;Bewertung;Bestwertung;Änderbar\nTeilnehmer/in11;Student One;abgegeben;SCORE;4,00;Ja\n",
        "Last Name\tFirst Name\tUsername\tHW [Total Pts: 4 Score] |77\nOne\tStudent\tone\tSCORE\n",
        "OrgDefinedId,Last Name,First Name,HW Points Grade <Numeric MaxPoints:4>,End-of-Line Indicator\n#11,Other,Somebody,,#\n#5,One,Student,SCORE,#\n",
        "sep=;\r\nAutumn term;;\r\n;;\r\nName;Group;HW [Total Pts: 4]\r\nStudent One;a;SCORE\r\n",
    ];
    let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for book in books {
        let (bytes, said) = filled(&bench, &utf16(book.replace("SCORE", "")), &[]);
        assert!(bytes == utf16(book.replace("SCORE", "4")), "{said}");
        assert!(filled(&bench, book.replace("SCORE", "1").as_bytes(), &[]).1.contains("already holds other scores"));
    }
}

#[test]
fn an_unsettled_total_is_blank_and_a_students_text_stays_text() {
    let rubric = ("rubric.md", "- Works (4 points): `tests/*`\n- Style (1 point)\n");
    let hostile = "raise ValueError('\\x1b[2J<img src=x>')";
    let bench = Bench::new();
    let run = bench.run(Class::of(&[rubric, TEST], &[("=cmd()", hostile), ("plain", RIGHT)]).path(), &[]);
    let sheet = bench.succeed(&["export", "--format", "csv"]);
    assert!(
        sheet.contains("\n'=cmd(),,,0,5,needs_review,") && sheet.contains("\nplain,,,4,5,needs_review,,4,,"),
        "{sheet}"
    );
    let page = std::fs::read_to_string(run.dir.join("report.md")).unwrap();
    assert!(
        ![&sheet, &page, &bench.succeed(&["show"])].iter().any(|text| text.contains('\x1b')) && !page.contains(" <img")
    );

    let results = || {
        serde_json::from_str::<Value>(&bench.succeed(&["export", "--format", "gradescope", "--student", "plain"]))
            .unwrap()
    };
    assert_eq!(
        json!([results()["score"], results()["tests"][0]["score"], results()["tests"][1]["score"]]),
        json!([null, 4.0, null])
    );
    bench.succeed(&["review", "--student", "plain", "--criterion", "c2", "--points", "1"]);
    assert_eq!(results()["score"], 5.0);
    bench.succeed(&["export", "--format", "gradescope", "-o", "out"]);
    assert_eq!(crate::support::contents(&bench.path().join("out")).len(), 2);
}
