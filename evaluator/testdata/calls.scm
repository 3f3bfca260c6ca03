; Each closure keeps the values that it was made with.
(map (lambda (f) (f 10)) (map (lambda (n) (lambda (m) (+ n m))) '(1 2 3)))
;=> (11 12 13)

(let ((a 1) (b 2)) ((((lambda (c) (lambda (d) (lambda (a) (list a b c d)))) 3) 4) 5))
;=> (5 2 3 4)

; A callback leaves the frame of its caller alone.
(let ((a 1)) (list a (foldl (lambda (n sum) (let ((b (map (lambda (m) (* m n)) '(1 2)))) (apply + sum a b))) 0 '(1 2)) a))
;=> (1 11 1)

; A tail call may swap its arguments, and may take more or fewer than its caller.
((lambda (a b) ((lambda (c d . e) ((lambda all all) d c e)) b a a b)) 1 2)
;=> (1 2 (1 2))

(+ 1 (let ((a 2) (b (let ((c 3)) (* c c)))) (+ a b (let ((d 4)) d))) 5)
;=> 21

; Tail calls use no depth.
((lambda (f) (f f 200000)) (lambda (f n) (cond ((= n 0) 'done) (else (let ((m (- n 1))) (and #t (or #f (f f m))))))))
;=> done

((lambda (f) (f f 10000)) (lambda (f n) (if (= n 0) 0 (+ n (f f (- n 1))))))
;=> 50005000

; The short way for small numbers gives way to the general one.
(list (* 4294967296 4294967296 2) (+ 1 2 sql-null) (- 1/3 0.5) (coalesce sql-null sql-null 3))
;=> (36893488147419103232 sql-null -1/6 3)

(list (echo 1) (map echo '(2)) ((car (list echo)) 3))
;=> (1 (2) 3)

(+ 1
   (/ 1 0))
;=> error 2:4 /: division by zero

(map (lambda (n)
       (/ 1 n)) '(1 0))
;=> error 2:8 /: division by zero

(-> 1 (+ 1) (/ 0) (+ 1))
;=> error 1:13 /: division by zero

(let ((f 5)) (f 1))
;=> error 1:14 5 is not a function

(list ((lambda (a b) a) 1))
;=> error 1:7 the lambda takes 2 arguments, not 1

(list (map (lambda (a b . c) a) '(1)))
;=> error 1:7 the lambda takes at least 2 arguments, not 1

(apply echo '(1 2))
;=> error 1:1 echo takes 1 argument, not 2
