import { type ComponentProps, type ReactNode, useId, useState } from "react";
import type { ActionName, InputOf, ResultOf } from "../../src/client/client.ts";
import { visibleLine } from "../../src/protocols/text.ts";
import { useCommand } from "./actions.ts";
import { Dialog, Problem, Row, shown } from "./layout.tsx";

type ButtonProps = { tone?: "primary" | "danger" } & ComponentProps<"button">;

export function Button({ tone, ...rest }: ButtonProps): ReactNode {
  return <button type="button" className={`button ${tone ?? ""}`} {...rest} />;
}

interface Calls<Name extends ActionName> {
  action: Name;
  onDone?(result: ResultOf<Name>): void;
}

/** Calls an action, and shows its refusal. With `confirm` it first asks that question. */
export function ActionButton<Name extends ActionName>({
  action,
  input,
  confirm,
  onDone,
  ...button
}: Calls<Name> & { input: InputOf<Name>; confirm?: string } & ButtonProps): ReactNode {
  const command = useCommand(action);
  const [asking, setAsking] = useState(false);
  const run = (): void => {
    setAsking(false);
    command.mutateAsync(input).then(onDone, () => {});
  };
  return (
    <>
      <Button
        {...button}
        disabled={button.disabled || command.isPending}
        onClick={confirm ? () => setAsking(true) : run}
      />
      {asking && (
        <Dialog title="Are you sure?" onClose={() => setAsking(false)}>
          <p>{shown(confirm)}</p>
          <Row>
            <Button tone={button.tone ?? "primary"} onClick={run}>
              {button.children}
            </Button>
          </Row>
        </Dialog>
      )}
      {command.error && (
        <Dialog title="That did not work" onClose={command.reset}>
          <Problem error={command.error} />
        </Dialog>
      )}
    </>
  );
}

interface FormProps<Name extends ActionName> extends Calls<Name> {
  /** Makes the action's input from the fields' values, by `name`. */
  input(field: (name: string) => string): InputOf<Name>;
  submit: string;
  children: ReactNode;
}

/** Fields that call an action. They are cleared when it succeeds, and kept when it is refused. */
export function ActionForm<Name extends ActionName>({
  action,
  input,
  submit,
  onDone,
  children,
}: FormProps<Name>): ReactNode {
  const command = useCommand(action);
  const [error, setError] = useState<unknown>();
  const send = async (form: HTMLFormElement): Promise<void> => {
    const values = new FormData(form);
    setError(undefined);
    const result = await command.mutateAsync(input((name) => String(values.get(name) ?? "")));
    form.reset();
    onDone?.(result);
  };
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        send(event.currentTarget).catch(setError);
      }}
    >
      {children}
      <Problem error={error} />
      <Row>
        <Button type="submit" tone="primary" disabled={command.isPending}>
          {submit}
        </Button>
      </Row>
    </form>
  );
}

/** The items of a field in which they are set apart by commas or spaces. */
export const listIn = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);

interface FieldProps extends Pick<ComponentProps<"input">, "name" | "type" | "placeholder" | "required" | "id"> {
  label: string;
  /** Makes it a menu: values, or `[value, label]` pairs. */
  options?: readonly (string | readonly [value: string, label: string])[];
  /** Offered while typing. */
  suggestions?: readonly string[];
  /** Makes it a box of this many lines. */
  rows?: number;
  value?: string;
  defaultValue?: string;
  onChange?(value: string): void;
}

/** A labelled input. Give it a `name` inside an `ActionForm`, or a `value` and `onChange` anywhere. */
export function Field({ label, options, suggestions, rows, onChange, ...rest }: FieldProps): ReactNode {
  const common = {
    id: useId(),
    ...rest,
    onChange: (event: { target: { value: string } }) => onChange?.(event.target.value),
  };
  const pairs = options?.map((option) => (typeof option === "string" ? ([option, option] as const) : option));
  return (
    <div className="field">
      <label htmlFor={common.id}>{label}</label>
      {pairs ? (
        <select {...common}>
          {pairs.map(([value, text]) => (
            <option key={value} value={value}>
              {visibleLine(text)}
            </option>
          ))}
        </select>
      ) : rows ? (
        <textarea rows={rows} {...common} />
      ) : (
        <input autoComplete="off" list={suggestions && `${common.id}-list`} {...common} />
      )}
      {suggestions && (
        <datalist id={`${common.id}-list`}>
          {[...new Set(suggestions)].map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
    </div>
  );
}
