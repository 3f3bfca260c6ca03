(list (+) (*) (- 5) (/ 8) (min 3) (< 1)) => (0 1 -5 1/8 3 #true)
(- -9223372036854775808) => 9223372036854775808
(abs -9223372036854775808) => 9223372036854775808
(truncate/ -9223372036854775808 -1) => (9223372036854775808 0)
(/ 1 0.0) => error: /: division by zero
(+ 1 "2") => error: +: argument 2 must be a number, got the string "2"
(+ "2") => error: must be a number
(< "a" "b") => error: must be a number
(< 2 1 (today)) => error: cannot compare number with date
(apply = '(1 1 1)) => error: 2 arguments
(list (equal? 2 2.0) (eqv? 1/2 0.5) (eqv? 1e30 1e30) (eq? "a" (string #\a))) => (#true #true #true #true)
(let ((x '(1))) (list (eq? x x) (eq? car car) (eq? '() (list)))) => (#true #true #true)
(list (gcd 0 0) (lcm 0 5) (gcd -4 0) (quotient 7.0 2) (even? 1e30) (odd? -3)) => (0 0 4 3 #true #true)
(list (number->string 0.5 2) (string->number "1/0") (string->number "#xff") (string->number " 1")) => ("1/10" #false 255 #false)
(number->string 1 17) => error: radix
(string->number "1e99999") => error: too large
(int->string 1e19) => error: 64 bits

; Powers. The long sines and cosines agree with bc -l.
(list (expt 0 0) (expt -1 (expt 10 30)) (expt 0.5 -3) (expt 4 1/2) (expt 8 1/3) (expt 0 0.5) (expt 100 -1.5)) => (1 1 8 2 2 0 0.001)
(list (sqrt 0) (sqrt 2.25) (sqrt 1/4) (sqrt 1e60)) => (0 1.5 1/2 1000000000000000000000000000000)
(expt -8 1/3) => error: no real root
(sqrt -4) => error: no real root
(list (decimal-exp 0) (decimal-ln 1) (decimal-log10 0.001) (decimal-sin 0) (decimal-tan 0)) => (1 0 -3 0 0)
(decimal-sin 1e22) => -0.8522008497671888017727058938
(decimal-cos -4) => -0.6536436208636119146391681831
(decimal-sin 1e-30) => 0.000000000000000000000000000001
(decimal-ln (+ 1 1e-60)) => 0.000000000000000000000000000000000000000000000000000000000001
(decimal-ln 0) => error: only a positive number
(decimal-exp 1e9) => error: out of range
(decimal-exp -1e900) => error: out of range
(decimal-sin 1e30) => error: the angle must be less

; Decimals.
(map (lambda (mode) (decimal-round -2.5 0 mode)) '(half-up half-even half-down up down ceiling "floor")) => (-3 -2 -2 -3 -2 -2 -3)
(list (decimal-round "1250" -2) (decimal-format -0.001 2) (decimal-format 2.5 0) (to-decimal " 1.50 ")) => (1300 "0.00" "3" 1.5)
(decimal-mul (decimal-div 1 3) 3) => 1
(begin (set-precision 2) (list (decimal-pi) (decimal-add 0.004 0.001) (+ 0.004 0.001) (get-precision))) => (3.14 0.01 0.005 2)
(get-precision) => #false
(decimal-add "1,5" 1) => error: "1,5" is not a number
(decimal-add "#xff" 1) => error: is not a number
(decimal-round 1 2 "nearest") => error: must be one of half-up
(decimal-round 1 1000000000) => error: places must be
(set-precision -1) => error: must be an integer from 0

; NULL.
(list (* 0 $x) (< 1 $x) (= $x $x) (not $x) (max 1 $x) (decimal-round $x 2) (sum (list 1 $x))) => (sql-null sql-null sql-null sql-null sql-null sql-null sql-null)
(list (string-append "a" $x) (to-string $x) (string-join (list "a" $x)) (money-new $x "EUR") (date-year $x) (length $x)) => (sql-null sql-null sql-null sql-null sql-null sql-null)
(list (equal? $x sql-null) (equal? $x 1) (number? $x) (null? $x) (cons $x '())) => (#true #false #false #false (sql-null))
(list (coalesce $x void #f 1) (coalesce $x $x) (coalesce void) (apply coalesce (list $x $x 3))) => (#false sql-null sql-null 3)
(+ $x "1") => error: must be a number
(filter (lambda (n) (> n 1)) (list 1 $x 2)) => (2)
