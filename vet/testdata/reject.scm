; nothing but a comment
;=> allowlist 1:1 the script is empty; write an expression, such as (* $qty $price)

(define rate 5)
(* rate 2)
;=> denylist 1:2 define is not allowed in a script; name values with let or let*, and functions with let and lambda

(eval "never closed
;=> denylist 1:2 eval is not allowed in a script; a script stands alone; an operator can add functions with a plugin; if this is a name of your own, choose another
;=> read 1:7 this string is never closed; end it with "

'(define x 1)
;=> denylist 1:3 define is not allowed in a script; name values with let or let*, and functions with let and lambda

(struct line (qty))
;=> allowlist 1:2 struct is not allowed: it makes a definition; name values with let or let*, and functions with let and lambda

(let loop ((n 3)) (loop n))
;=> allowlist 1:1 named let is not allowed: it defines a recursive function; scripts cannot recurse: use fold, map or filter over a list or a range

(let ((a 1)) (swap a a))
;=> allowlist 1:15 swap is not allowed: it assigns to a variable; values cannot change: make a new one, as hash-insert does, and name it with let

(defmacro (one) 1) (one)
;=> allowlist 1:2 defmacro is not allowed: it makes or runs code during expansion; write a function with lambda instead

(provide x)
;=> allowlist 1:2 provide is not allowed: it imports or exports a module; a script stands alone; an operator can add functions with a plugin

(return! 1)
;=> allowlist 1:2 return! is not allowed: it leaves a function early; choose the result with if or cond

(with-handler car 1)
;=> allowlist 1:2 with-handler is not allowed: it changes the state of the engine; choose the result with if or cond

(match 1 (x x))
;=> allowlist 1:2 match is not allowed: it is not part of the language; use let, lambda, cond or case

(+ (lenght '()) (coalese 1)
   (let ((total 1)) totl))
;=> allowlist 1:5 unknown name lenght; did you mean length?
;=> allowlist 1:18 unknown name coalese; did you mean coalesce?
;=> allowlist 2:21 unknown name totl; did you mean total?

(if null true (vector 1))
;=> allowlist 1:5 unknown name null; write sql-null; test for it with sql-null?
;=> allowlist 1:10 unknown name true; write #t
;=> allowlist 1:16 unknown name vector; that would be a mutable vector: use immutable-vector or a list

(map eval '())
;=> allowlist 1:6 unknown name eval; a script stands alone; an operator can add functions with a plugin; if this is a name of your own, choose another

; on lines
(* qty 2)
;=> allowlist 2:4 unknown name qty; write $qty for the column

(car 1 2) (cons 1) (-) (decimal-round 1)
;=> allowlist 1:1 car takes 1 argument, not 2
;=> allowlist 1:11 cons takes 2 arguments, not 1
;=> allowlist 1:20 - takes at least 1 argument, not 0
;=> allowlist 1:24 decimal-round takes 2 to 3 arguments, not 1; give the number of places: (decimal-round x 0)

(void) (1 + 2) ($qty * 2)
;=> allowlist 1:2 void is a value, not a function; write it without brackets
;=> allowlist 1:9 1 is not a function; the function comes first: (+ 1 2)
;=> allowlist 1:17 $qty is a column, not a function; the function comes first: (* $qty 2)

(map and '())
;=> allowlist 1:6 and is a form, not a value; put it first in a list; to pass it to a function, wrap it in a lambda

(+ 1, 2)
;=> allowlist 1:5 a comma belongs inside a quasiquote; separate items with a space; a decimal has a point, as in 0.5

()
;=> allowlist 1:1 () calls nothing; write '() for the empty list

(+ 1 . 2)
;=> allowlist 1:1 a call cannot have a dot; quote it to make a pair: '(a . b)

(if 1) (when) (quote) (lambda (x)) (let (x 1) x) (->) (case)
;=> allowlist 1:1 malformed if; write (if TEST THEN [ELSE])
;=> allowlist 1:8 malformed when; write (when TEST BODY...)
;=> allowlist 1:15 malformed quote; write (quote DATUM)
;=> allowlist 1:23 malformed lambda; write (lambda (NAME...) BODY...)
;=> allowlist 1:42 malformed let; write (let ((NAME VALUE)...) BODY...)
;=> allowlist 1:50 malformed ->; write (-> VALUE STEP...)
;=> allowlist 1:55 malformed case; write (case KEY ((DATUM...) BODY...)... (else BODY...))

(cond 1 (else 2) (3 => abs abs))
;=> allowlist 1:7 malformed cond; write (cond (TEST BODY...)... (else BODY...))
;=> allowlist 1:9 else must be the last clause of cond
;=> allowlist 1:18 malformed cond; write (cond (TEST BODY...)... (else BODY...))

(case 1 (1 2))
;=> allowlist 1:9 malformed case; write (case KEY ((DATUM...) BODY...)... (else BODY...))

(lambda (a a if (b 1) #:c) a)
;=> allowlist 1:12 a is bound twice; choose another name
;=> allowlist 1:14 if is a reserved word; choose another name
;=> allowlist 1:17 expected a plain name to bind; default values, keyword parameters and patterns are not supported
;=> allowlist 1:23 expected a plain name to bind; default values, keyword parameters and patterns are not supported

`,@(list 1)
;=> allowlist 1:2 ,@ belongs among the items of a list

(quantity-add "a" 1 #:att 2)
;=> allowlist 1:21 quantity-add has no keyword #:att; did you mean #:at?

(quantity-add "a" 1 #:at)
;=> allowlist 1:21 #:at needs a value after it

(quantity-add "a" #:at 2 1)
;=> allowlist 1:1 quantity-add takes 2 arguments, not 1
;=> allowlist 1:26 expected a keyword of quantity-add; plain arguments come before #:at

(quantity-add "a" 1 #:at 2 #:at 3)
;=> allowlist 1:28 #:at is given twice

(map has-var? '("qty")) (map quantity-balance '("a"))
;=> allowlist 1:6 has-var? can only be called, so that what it reads is known; wrap the call in a lambda
;=> allowlist 1:30 quantity-balance can only be called, so that what it reads is known; wrap the call in a lambda

(fx-rate)
;=> allowlist 1:1 fx-rate takes 1 argument, not 0

(#%prim.$qty)
;=> allowlist 1:2 unknown name $qty; only the listed functions can be used; a column starts with $
