-- +goose Up
ALTER TABLE lines ADD COLUMN gross numeric;
-- goose would end the statement at the first line that ends in a semicolon.
-- +goose StatementBegin
SELECT steel.register('lines', 'gross', $s$
  ;;
  (* $nett 1.2)
$s$);
-- +goose StatementEnd
