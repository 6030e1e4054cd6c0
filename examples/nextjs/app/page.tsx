import { redirect } from 'next/navigation';

export const dynamic = 'force-dynamic';

export default function NewChat(): never {
  redirect(`/chat/chat-${crypto.randomUUID()}`);
}
