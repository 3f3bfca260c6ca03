(a [b {c}]) (a . d)
;=> (a (b (c))) (a . d)

(a . (b . (c)))
;=> (a b c)

{+ 1 2}
;=> (+ 1 2)

#!/usr/bin/env steel
1 ; one
#| two #| three |# |# 4
;=> 1 4

#; #; a b c (d #;e) '#;f g
;=> c (d) (quote g)

'a `(b ,c ,@d)
;=> (quote a) (quasiquote (b (unquote c) (unquote-splicing d)))

#t #true #f #false #T
;=> #true #true #false #false #T

+8 -6/8 #x2A #b11 #o17 #d19 1.50 .5 5. 2e3 1+ 1_000 - ...
;=> 8 -3/4 42 3 15 19 1.5 0.5 5 2000 1+ 1_000 - ...

"\x41;\u42;\u{43}\|" "two
lines" "one \
     line"
;=> "ABC|" "two\nlines" "one line"

#<<END
a "raw" \n; text END 1
;=> "a \"raw\" \\n; text " 1

#\a #\λ #\x5A #\u5A #\u{5A} #\SPACE #\x #\( #\" #\; #\\
;=> #\a #\λ #\Z #\Z #\Z #\space #\x #\( #\" #\; #\\

|\x65;val| #:rate a\(b c'd
;=> eval #:rate a\(b c (quote d)

#(1 (+ 1 1))
;=> #(1 (+ 1 1))

; Columns count characters, not bytes.
"žluťoučký" )
;=> 2:13 this ) closes nothing

(let ((a 1)
  a)
;=> 1:1 this ( is never closed

(+ 1
   2]
;=> 2:5 this ] does not match the ( at line 1, column 1

(a "b)
;=> 1:4 this string is never closed

|a
;=> 1:1 this name is never closed

1 #| a
;=> 1:3 this comment is never closed

#<<END
text
;=> 1:1 this here-string is never closed

"a\q"
;=> 1:3 unknown escape

"\u0041"
;=> 1:2 this escape is not a Unicode code point

"\xD800;"
;=> 1:2 this escape is not a Unicode code point

#\spaces
;=> 1:1 unknown character spaces

(a #;)
;=> 1:4 #; has nothing to comment out

(a 'b ')
;=> 1:7 quote has nothing after it

(a 'b')
;=> 1:4 single quotes do not make a string

(. a)
;=> 1:2 a dot belongs before the last item of a list

(a . b c)
;=> 1:4 a dot belongs before the last item of a list

(a .)
;=> 1:4 a dot belongs before the last item of a list

#(a . b)
;=> 1:5 a dot belongs before the last item of a list

7/0
;=> 1:1 a fraction's denominator cannot be zero

+inf.0
;=> 1:1 +inf.0 is not an exact number

##a
;=> 1:1 a name cannot start with ##

#u8(1 2)
;=> 1:1 bytevectors are not part of the language

#'a
;=> 1:1 syntax objects are not part of the language
