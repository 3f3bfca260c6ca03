(list (string-append) (string) (make-string 2) (string-join '()) (concat-symbols 'a)) => ("" "" "\0\0" "" a)
(list (string-downcase "ΟΔΟΣ") (string-ci=? "Straße" "STRASSE") (char-upcase #\ß) (char-foldcase #\İ)) => ("οδος" #true #\ß #\İ)
(list (split-many "ab" "") (split-many "" "") (split-once "ab" ",") (split-whitespace " ")) => (("" "a" "b" "") ("" "") #false ())
(list (string-replace "ab" "" "-") (trim-start-matches "aa" "") (trim "\u{a0}a\u{2003}")) => ("-a-b-" "aa" "a")
(list (string<? "a" "b" "b") (string<=? "a" "b" "b") (string>? "é" "z") (string=? "a")) => (#false #true #true #true)
(list (equal? "a" 'a) (equal? 'a 'a) (equal? "" "") (equal? "a" $x) (equal? "1" 1)) => (#false #true #true #false #false)
(substring "abc" 2 1) => error: 2 to 1 is not a range within a length of 3
(substring "abc" -1) => error: must be an integer from 0
(string-ref "é" 1) => error: index 1 is out of range for a length of 1
(list->string '(#\a "b")) => error: item 2 must be a char
(integer->char 4294967393) => error: not the code point
(to-string "a\nb" 1.50 void car (lambda () 1)) => "a\\nb 1.5 #<void> #<function:car> #<function>"
(error "over the limit:" 500 '("a")) => error: over the limit: 500 ("a")
(error "a\0b") => error: a\0b
(error (make-string 5000 #\€)) => error: €...
