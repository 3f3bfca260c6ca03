; Money.
(map (lambda (code) (money-round (money-new 1.23456 code))) '("JPY" "EUR" "KWD" "CLF")) => (1 JPY 1.23 EUR 1.235 KWD 1.2346 CLF)
(money-round (money-new 2.5 "EUR") 0 "half-even") => 2.00 EUR
(money-mul (money-div (money-new 10 "EUR") 3) 3) => 10.00 EUR
(money-div (money-new 1 "EUR") (money-new 4 "EUR")) => 0.25
(money-sum (list (money-new 1 "EUR") (money-new 2 "EUR"))) => 3.00 EUR
(money-allocate (money-new -0.05 "EUR") '(3 0 7)) => (-0.02 EUR 0.00 EUR -0.03 EUR)
(money-allocate (money-new 100 "JPY") 3) => (34 JPY 33 JPY 33 JPY)
(money-allocate (money-new 1 "EUR") '(1 2)) => (0.33 EUR 0.67 EUR)
(list (money-format (money-new -1234.567 "USD")) (money-format (money-new 1234.5 "EUR") "de") (money-format (money-new -0.001 "USD"))) => ("-$1,234.57" "1.234,50\u{a0}€" "$0.00")
(money-format (money-new (- 1e33 0.01) "USD")) => "$999,999,999,999,999,999,999,999,999,999,999.99"
(money-format (money-new 1e40 "USD")) => error: more than 34 digits
(money-new 1 "eur") => error: unknown currency "eur"
(money-new 1 "") => error: unknown currency
(money-add (money-new 1 "EUR") (money-new 1 "USD")) => error: cannot mix the currencies EUR and USD
(money-lt (money-new 1 "EUR") (money-new 1 "USD")) => error: cannot compare EUR money with USD money
(money-sum (list (money-new 1 "EUR")) "USD") => error: cannot mix
(money-sum '()) => error: an empty list has no currency
(money-div (money-new 1 "EUR") 0) => error: division by zero
(money-convert (money-new 1 "EUR") "USD" 0) => error: the rate must be positive
(money-allocate (money-new 1 "EUR") '(2 -1)) => error: no negative one
(money-allocate (money-new 1 "EUR") 0) => error: at least one positive ratio
(+ (money-new 1 "EUR") 1) => error: must be a number

; Dates.
(list (today) (today "Europe/Prague") (today "America/New_York")) => (2024-02-29 2024-03-01 2024-02-29)
(to-date (today) "Mars/Olympus") => error: unknown time zone "Mars/Olympus"
(to-date (today) "Local") => error: unknown time zone
(to-date (today) "") => error: unknown time zone
(to-date (today) "Europe//Prague") => error: unknown time zone
(< (today) (to-timestamp (today))) => error: cannot compare date with timestamp
(list (make-date -1 12 31) (date-year (make-date -1 12 31))) => (0001-12-31 BC -1)
(make-date 2023 2 29) => error: there is no date 2023-02-29
(make-date 0 1 1) => error: no year 0
(make-timestamp 2024 1 1 0 0 -0.5) => error: there is no time
(to-date "2024-13-01") => error: there is no date
(to-date "1/2/2024") => error: date-parse reads other forms
(to-timestamptz "2024-01-01T00:00:00.25-05:30") => 2024-01-01 05:30:00.25+00
(date-add-days (today) 2000000000) => error: out of range
(date-add-years (today) 2000000000) => error: out of range
(date-add (today) (make-interval 0 0 1)) => error: convert it with to-timestamp
(date-trunc "fortnight" (today)) => error: must be one of year
(date-format (to-timestamptz "2024-07-01 10:00Z") "%F %T%z 100%% Q%q" "Europe/Prague") => "2024-07-01 12:00:00+0200 100% Q3"
(date-format (today) "%") => error: unknown % directive
(list (date-parse "20240229" "%Y%m%d") (date-parse "1 MAR 2024 7:05" "%d %b %Y %H:%M") (date-parse "2024-01-01 00:00:00+0100" "%F %T%z")) => (2024-02-29 2024-03-01 07:05:00 2023-12-31 23:00:00+00)
(date-parse "1.2.24" "%d.%m.%Y") => error: does not match
(date-parse "1.2." "%d.%m.") => error: has no year
(make-interval 1e10 0 0) => error: interval out of range

; The ledger.
(map account-name '(7 7.00 14/2 "7" (7) 1/2 -0.50)) => ("7" "7" "7" "7" "7" "0.5" "-0.5")
(map account-name '("a:b" ("a" "b") ("a:b") ("a\\" "b") ("" ""))) => ("a:b" "a:b" "a\\:b" "a\\\\:b" ":")
(quantity-add $x 1) => error: argument 1 must be
(quantity-add 1 $x) => error: argument 2 must be a number or money, got sql-null
(quantity-add (list 1 $x) 1) => error: each part of an account
(quantity-add 1 1 #:at $x) => error: #:at must be a date or a timestamp, got sql-null
(quantity-add 1 1 #:at "2024-01-01") => error: #:at must be a date or a timestamp
(quantity-add '() 1) => error: empty name
(quantity-add (make-string 1001 #\a) 1) => error: longer than 1000 bytes
(quantity-add "a\0" 1) => error: zero character
(apply quantity-add '(1 1 #:on 1)) => error: #:at
(apply quantity-add '(1 1 #:at)) => error: needs a value
(apply quantity-add (list 1 1 #:at (today) #:at (today))) => error: given twice
(list (quantity-balance $x) (quantity-balance (list 1 $x))) => (sql-null sql-null)

; Ranges and times of day.
(make-range 2 1) => error: the lower bound 2 is greater than the upper bound 1
(make-range 1 (today)) => error: one type, got number and date
(make-range "a" "b") => error: argument 1 must be a number, a date, a timestamp, an interval or NULL
(make-range 1 2 "[[") => error: the brackets must be
(make-integer-range 1 2.5) => error: argument 2 must be an integer or NULL
(range-contains? (make-range (today) sql-null) (to-timestamp (today))) => error: cannot compare bounds of type date with values of type timestamp
(< (make-range 1 2) (make-range (today) (today) "[]")) => error: cannot compare
(range-contains? (make-range 1 2) sql-null) => sql-null
(make-time 24 0 0.000001) => error: there is no time of day
(make-time 8 60 0) => error: there is no time of day
