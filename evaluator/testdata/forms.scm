(echo 1) (echo 2) 3
;=> 3

(list (and) (or) (and 1 2) (or #f 2) (begin) (when #t))
;=> (#true #false 2 2 #<void> #<void>)

; NULL fails a test.
(list (if sql-null 1 2) (and sql-null 1) (or sql-null 1) (unless sql-null 1) (case sql-null ((1) 1) (else 2)))
;=> (2 #false 1 1 2)

(list (cond (#f 1) (2)) (cond (#f => car) (3 => add1)))
;=> (2 4)

(case 2.0 ((1) 'one) ((2 "two") 'two))
;=> two

(list (-> 5) (-> 5 (if 1 2)) (->> 5 (let ((a 1)))) (-> 5 ((lambda (a b) (- a b)) 1)))
;=> (5 1 5 4)

(#%prim.+ 1 (let ((+ -)) (#%prim.+ 2 (+ 3))))
;=> 0

; The expander's own variables and functions cannot be captured.
(let ((value 7)) (list (-> 1 (+ value)) (case 1 ((1) value)) (cond (1 => (lambda (n) value)))))
;=> (8 7 7)

(let ((list 1) (append 2) (list->vector 3) (list-contains 4)) `(,list ,@'(0) #(,append) ,(case 1 ((1) list-contains))))
;=> (1 0 #(2) 4)

; A local binding hides a form, else and =>.
(let ((when +) (else #f) (=> 5) (do 1)) (list (when 1 2) (cond (else 1) (#t 2)) do))
;=> (3 2 1)

(let ((=> 5)) (cond (1 => 6)))
;=> refused: line 1, column 24: the value of => is discarded, and it has no effect (only the last expression of a body gives its value; check the brackets, or remove this one)

(let* ((a (when #t 1)) (when +) (b (when a 1))) b)
;=> 2

(list `(1 . ,(+ 1 1)) `(,@'(1 2) . ,'(3)) `(,@'()) `,1 `())
;=> ((1 . 2) (1 2 3) () 1 ())

`(a `(b ,(c ,(+ 1 2)) ,@d))
;=> (a (quasiquote (b (unquote (c 3)) (unquote-splicing d))))

(hash-ref (hash #:rate 5) '#:rate)
;=> 5
